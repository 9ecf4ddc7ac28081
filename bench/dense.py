"""The peer of the store: the fleet as two plain Parquet files, written and asked by DuckDB.

`samples` has a series number, a time, a stack number and a value, sorted and delta-packed. `stacks` has each
stack's names. Labels are left out, which favours the peer.
"""

import itertools
from pathlib import Path

import duckdb
import fleet

TOP_BY_TOTAL = """
    WITH weights AS (SELECT stack, sum(value) AS weight FROM samples GROUP BY stack)
    SELECT name, sum(weight)::BIGINT AS total
    FROM (SELECT unnest(list_distinct(frames)) AS name, weight FROM weights JOIN stacks USING (stack))
    GROUP BY name ORDER BY total DESC, name"""


class Dense:
    def __init__(self, source: Path, folder: Path) -> None:
        folder.mkdir()
        numbers: dict[fleet.Stack, int] = {}
        with (folder / "rows.csv").open("w") as rows:
            for series, (_, files) in enumerate(itertools.groupby(fleet.files(source), lambda file: file.parent)):
                for file in files:
                    start = f"{series},{fleet.time_of(file):%Y-%m-%d %H:%M:%S}"
                    for stack, weight in fleet.samples(file):
                        rows.write(f"{start},{numbers.setdefault(stack, len(numbers))},{weight}\n")
        (folder / "names.csv").write_text("".join(f"{number},{';'.join(stack)}\n" for stack, number in numbers.items()))

        self.folder, self.database = folder, duckdb.connect()
        self.database.execute(f"""
            CREATE TABLE names AS
            SELECT seen, (row_number() OVER (ORDER BY text))::INT AS stack, string_split(text, ';') AS frames
            FROM read_csv('{folder}/names.csv', delim=',', header=false, columns={{seen: INT, text: VARCHAR}})""")
        columns = "{series: INT, time: TIMESTAMP, seen: INT, value: BIGINT}"
        rows_read = f"read_csv('{folder}/rows.csv', header=false, columns={columns})"
        self.write(
            "samples", f"SELECT series, time, stack, value FROM {rows_read} JOIN names USING (seen) ORDER BY ALL"
        )
        self.write("stacks", "SELECT stack, frames FROM names ORDER BY stack")

    def write(self, table: str, query: str) -> None:
        """Keeps the smallest of several encodings. A column with more values than the limit is delta-packed."""
        paths = {limit: self.folder / f"{table}-{limit}.parquet" for limit in (100, 1_000, 100_000)}
        for limit, path in paths.items():
            options = f"COMPRESSION zstd, PARQUET_VERSION v2, ROW_GROUP_SIZE 1000000, DICTIONARY_SIZE_LIMIT {limit}"
            self.database.execute(f"COPY ({query}) TO '{path}' ({options})")
        smallest, *others = sorted(paths.values(), key=lambda path: path.stat().st_size)
        for path in others:
            path.unlink()
        self.database.execute(f"CREATE VIEW {table} AS FROM '{smallest}'")

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.glob("*.parquet"))

    def top_by_total(self, limit: int) -> list[list[object]]:
        return [list(row) for row in self.database.execute(f"{TOP_BY_TOTAL} LIMIT {limit}").fetchall()]
