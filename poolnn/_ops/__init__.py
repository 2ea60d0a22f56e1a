"""A file or a folder for each op, with its functions, layers, forms and gradient."""
