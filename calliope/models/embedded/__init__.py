"""The model that needs no server and no key: mistralrs, in a child process."""
