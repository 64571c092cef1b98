"""Running SQL safely: the engines, the guard, what may be seen, repair and checks."""
