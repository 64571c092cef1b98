"""What the data itself says of each table: its rows, keys, ranges, values and joins."""
