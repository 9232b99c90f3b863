"""How fast icltune is: beside other ways to do the same job, and as its input grows."""
