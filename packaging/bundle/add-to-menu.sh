#!/usr/bin/env bash
# Add this folder's icltune to your desktop's application menu. Run it again after moving the folder.
set -euo pipefail
folder=$(cd "$(dirname "$0")" && pwd)
if [[ $folder == *[\"\`\$\\%]* ]]; then
    echo "Error: A menu entry cannot name a folder with \" \` \$ \\ or % in its path. Move this one." >&2
    exit 1
fi
entry=${XDG_DATA_HOME:-$HOME/.local/share}/applications/icltune.desktop
template=$(<"$folder/icltune.desktop.in")
mkdir -p "$(dirname "$entry")"
printf '%s\n' "${template//@FOLDER@/"$folder"}" >"$entry"
echo "Wrote $entry. Delete that file to take icltune off the menu."
