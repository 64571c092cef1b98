"""What runs in the kernel's process. It imports nothing from calliope, and its own modules by relative name.

The server sends an `execute_request` whose code is JSON, `{"code", "tables", "forgotten", "restore", "tools"}`.
The reply's `report` is JSON too: see `../report.py`. What the cell prints goes to the real standard output.
Here are the names and limits that both sides know.
"""

CONNECTION_FILE = "connection.json"
ENDPOINT_FILE = "endpoint"
END_OF_OUTPUT = b"\x00calliope:end\x00"  # Printed after start-up, and after each cell.
HOST_IDENTITY = b"host"

MAX_CALL_BYTES = 4_000_000
MAX_FIGURES = 20
MAX_CHART_BYTES = 16_000_000  # For all of a cell's charts.
MAX_TABLES = 5
MAX_TABLE_CELLS = 200_000
MAX_TABLE_BYTES = 8_000_000  # For all of a cell's tables.
MAX_KEPT_BYTES = 256_000_000  # Of one DataFrame, in memory.
MAX_VARIABLES = 50
MAX_NAME_BYTES = 100
MAX_DESCRIPTION_CHARS = 600
MAX_TEXT_CHARS = 4000
