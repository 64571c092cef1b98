"""What runs in the kernel's process. It imports nothing from calliope, and its own modules by relative name.

The server sends an `execute_request` whose code is JSON, `{"code", "tables"}`. The reply's `report` is JSON too,
`{"traceback", "charts", "variables"}`. What the cell prints goes to the real standard output.
Here are the names and limits that both sides know.
"""

CONNECTION_FILE = "connection.json"
ENDPOINT_FILE = "endpoint"
END_OF_OUTPUT = b"\x00calliope:end\x00"  # Printed after start-up, and after each cell.

MAX_FIGURES = 20
MAX_CHART_BYTES = 16_000_000  # For all of a cell's charts.
MAX_VARIABLES = 50
MAX_DESCRIPTION_CHARS = 600
MAX_TEXT_CHARS = 4000
