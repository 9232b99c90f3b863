"""The exported C filter: how well it tracks, how long it takes and how large it is."""
