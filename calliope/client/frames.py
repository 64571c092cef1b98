"""DataFrames travel as Parquet. pandas is imported only once one is wanted."""

import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def read_frame(parquet: bytes) -> "pd.DataFrame":
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    data = pq.read_table(io.BytesIO(parquet))
    frame: pd.DataFrame = data.to_pandas(date_as_object=False)
    # With gaps, pandas would make floats of integers, and objects of booleans.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    for name, column in zip(data.column_names, data.columns, strict=True):
        if column.null_count and column.type in nullable and name in frame:
            frame[name] = column.to_pandas(types_mapper=nullable.get).array
    return frame


def as_parquet(data: "pd.DataFrame | pd.Series[float]") -> io.BytesIO:
    """An index that says something becomes columns. A column of mixed types becomes text."""
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    frame = data.to_frame() if isinstance(data, pd.Series) else data
    if any(frame.index.names) or frame.index.dtype.kind != "i":
        frame = frame.reset_index(allow_duplicates=True)
    names = [" ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label) for label in frame.columns]

    def as_arrow(column: "pd.Series[float]") -> pa.Array:
        if isinstance(column.dtype, pd.PeriodDtype | pd.IntervalDtype | pd.CategoricalDtype):
            column = column.astype(object)
        try:
            array = pa.array(column, from_pandas=True)
            pq.write_table(pa.table([array[:0]], ["probe"]), io.BytesIO())  # Parquet lacks some of Arrow's types.
            return array
        except (pa.ArrowException, OverflowError):
            return pa.array(column.astype("string"), from_pandas=True)

    pq.write_table(pa.table([as_arrow(column) for _, column in frame.items()], names=names), file := io.BytesIO())
    file.seek(0)
    return file
