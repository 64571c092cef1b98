"""One subclass of `Datasource` for each kind of database."""
