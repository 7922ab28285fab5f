"""`predict` and `impute` change no known cell, type or column name."""

import random
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mdltree import TreeImputer, load

N_ROWS = 40
# An Arrow type, and a function from a small integer to a value of that type.
FLAT_TYPES = [
    *((arrow_type, int) for arrow_type in (pa.int8(), pa.uint16(), pa.int64())),
    (pa.int64(), lambda n: 1234567890123456789 * (n - 3)),
    (pa.uint64(), lambda n: 2**64 - 1 - 10**17 * n),
    *((arrow_type, lambda n: n / 4) for arrow_type in (pa.float16(), pa.float32(), pa.float64())),
    (pa.decimal128(9, 2), lambda n: Decimal(n * 111) / 100),
    (pa.decimal256(50, 4), lambda n: Decimal(f"{n}12345678901234567890123456789012.0001")),
    (pa.bool_(), lambda n: n > 2),
    (pa.date32(), lambda n: date(2024, 1, 1 + 3 * n)),
    *(
        (pa.timestamp(unit, zone), lambda n: datetime(2024, 3, 25 + n, n, 30))
        for unit, zone in [("ms", None), ("us", "UTC"), ("ns", "Europe/Paris"), ("ns", "+05:30")]
    ),
    *((arrow_type, lambda n: time(3 * n, 7)) for arrow_type in (pa.time32("ms"), pa.time64("ns"))),
    *((pa.duration(unit), lambda n: timedelta(seconds=7 + 91 * n)) for unit in ("s", "ns")),
    *(
        (arrow_type, ["red", "N/A", "", "-", "é\r\n", "=A1"].__getitem__)
        for arrow_type in (pa.string(), pa.large_string(), pa.string_view())
    ),
    (pa.string(), lambda n: f"{n}.50"),
    *(
        (arrow_type, lambda n: bytes([255, n]))
        for arrow_type in (pa.binary(), pa.binary(2), pa.binary_view())
    ),
    *(
        (pa.dictionary(pa.int8(), pa.string(), is_ordered), lambda n: f"level {5 - n}")
        for is_ordered in (False, True)
    ),
    (pa.uuid(), lambda n: UUID(int=n).bytes),
]
NESTED_TYPES = [
    (pa.list_(pa.int32()), lambda n: [n, None][: 1 + n % 2]),
    (pa.large_list(pa.string()), lambda n: ["a"] * n),
    (pa.list_(pa.float32(), 2), lambda n: [n, 0.5]),
    (pa.struct({"a": pa.int8(), "b": pa.string()}), lambda n: {"a": n}),
    (pa.map_(pa.string(), pa.int8()), lambda n: [("k", n)]),
    (pa.null(), lambda n: None),
]


def make_random_table(seed, types):
    """Return a table whose columns depend on `key`. Successive seeds use all `types`."""
    rng = random.Random(seed)
    keys = [rng.randrange(6) for _ in range(N_ROWS)]
    fields, arrays = [pa.field("key", pa.int64(), nullable=False)], [pa.array(keys)]
    selected = [*types[seed % 8 :: 8], *rng.sample(types, 2)]
    names = rng.sample(["a", "A", " b", "a.b", "é", "Leaf", 'x"y', "1", "select"], len(selected))
    for name, (arrow_type, make_value) in zip(names, selected, strict=True):
        fields.append(pa.field(name, arrow_type, metadata={"origin": name}))
        values = [
            None if rng.random() < 0.2 else make_value(key if rng.random() < 0.8 else 0) for key in keys
        ]
        arrays.append(pa.array(values, arrow_type))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields, {"seed": str(seed)}))


def assert_known_cells_unchanged(original, output, is_imputed):
    output = output.select(range(original.num_columns))
    assert output.schema.equals(original.schema, check_metadata=True), output.schema
    for field, before, after in zip(original.schema, original.columns, output.columns, strict=True):
        pairs = list(zip(before.to_pylist(), after.to_pylist(), strict=True))
        assert all(old == new for old, new in pairs if old is not None or not is_imputed), field
        assert not is_imputed or after.null_count == 0 or field.type == pa.null(), field
        if pa.types.is_dictionary(field.type) and field.type.ordered:
            assert after.chunks[0].dictionary == before.chunks[0].dictionary


@pytest.mark.parametrize("seed", range(8))
def test_random_parquet_schema_passes_through_predict_and_impute(run_cli, seed):
    pq.write_table(make_random_table(seed, FLAT_TYPES + NESTED_TYPES), "in.parquet", row_group_size=15)
    original = pq.read_table("in.parquet")
    run_cli("fit in.parquet --target key -o tree.json")
    for command in ("predict tree.json", "impute --save imputer.json", "impute imputer.json"):
        run_cli(f"{command} in.parquet -o out.parquet")
        assert_known_cells_unchanged(original, pq.read_table("out.parquet"), "impute" in command)


@pytest.mark.parametrize("seed", range(8))
def test_random_arrow_schema_passes_through_the_imputer(seed):
    table = make_random_table(seed, FLAT_TYPES)
    imputer = TreeImputer().fit(table)
    assert_known_cells_unchanged(table, imputer.transform(table), is_imputed=True)
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    assert pa.table(imputer.transform(frame)).equals(imputer.transform(table).cast(pa.table(frame).schema))


def test_pandas_index_and_dtypes_pass_through(run_cli):
    frame = pd.DataFrame(
        {
            "account": pd.array([1234567890123456789, 987654321987654321, None] * 10, "Int64"),
            "month": pd.PeriodIndex(["2024-01", None, "2024-01"] * 10, freq="M"),
            "size": pd.Categorical([None, "high", "low"] * 10, ["low", "unused", "high"], ordered=True),
            "group": ["a", "b", "a"] * 10,
        },
        pd.Index([f"row {number}" for number in range(30)], name="label"),
    )
    frame.to_parquet("in.parquet")
    run_cli("impute in.parquet -o out.parquet")
    imputed = pd.read_parquet("out.parquet")
    assert imputed.notna().all(axis=None)
    pd.testing.assert_frame_equal(imputed.mask(frame.isna()), frame, check_exact=True)


@pytest.mark.parametrize(
    ("texts", "text"),
    [(["EMEA", "APAC"], "NA"), (["10.00", "12.00"], "-"), (["2", "3"], "none"), (["red", "blue"], "-")],
)
def test_text_that_may_be_a_value_is_imputed_only_with_the_blank_option(run_cli, write_csv, texts, text):
    write_csv("in.csv", ["x", "group"], [*zip([*texts, text], "abc", strict=True)] * 10 + [["", "a"]])
    result = run_cli("impute in.csv")
    assert [row["x"] for row in result.rows[:30]] == [*texts, text] * 10
    assert result.rows[30]["x"]
    assert "Imputed 1 missing value." in result.stderr
    assert text == "NA" or f"--blank={text!r}" in result.stderr
    assert len(run_cli("impute in.csv --list").stdout.splitlines()) == 1
    assert text not in [row["x"] for row in run_cli(f"impute in.csv --blank={text}").rows]


def test_row_named_total_is_scored(run_cli, write_csv):
    write_csv("train.csv", ["rate", "y"], [[f"{rate}%", rate > 50] for rate in range(100)])
    Path("new.csv").write_text("company,rate\nShell,90%\nBP,10%\nTotal,80%\n")
    run_cli("fit train.csv --target y -o tree.json")
    assert [row["prediction"] for row in run_cli("predict tree.json new.csv").rows] == [
        "True",
        "False",
        "True",
    ]


@pytest.mark.parametrize("options", ["", "--memory 200M --ignore city"])
def test_partition_column_is_a_feature_and_is_scored(run_cli, options):
    table = pa.table({"year": [2020, 2021] * 20, "city": ["a"] * 40, "y": ["old", "new"] * 20})
    pq.write_to_dataset(table, "sales", ["year", "city"])
    run_cli(f"fit sales --target y -o tree.json {options}")
    assert [column.name for column in load("tree.json").tested_columns] == ["year"]
    rows = run_cli("predict tree.json sales").rows
    assert [(row["year"], row["prediction"]) for row in rows] == [("2020", "old")] * 20 + [
        ("2021", "new")
    ] * 20


def test_arff_instance_weights_are_used_in_training(run_cli):
    Path("a.arff").write_text(
        "@relation r\n@attribute x real\n@attribute y {a,b}\n@data\n1,a\n1,a\n1,b,{5}\n"
    )
    run_cli("fit a.arff --target y -o tree.json")
    assert [column.name for column in load("tree.json").columns] == ["x"]
    assert run_cli("predict tree.json a.arff").rows[0]["prediction"] == "b"
