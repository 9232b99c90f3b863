"""The bundled application's main script."""

from icl_app.main import main

main()
