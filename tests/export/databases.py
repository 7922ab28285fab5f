"""Real SQL engines behind one small interface. Servers listen only on loopback or on a Unix socket."""

import os
import shutil
import socket
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mdltree.data.schema import ColumnType
from mdltree.export import to_sql

_SQL_TYPES = {str: "TEXT", bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE PRECISION", datetime: "TIMESTAMP"}
_ARROW_TYPES = {str: "string", bool: "bool", int: "int64", float: "float64", datetime: "timestamp[us]"}
_STARTUP_TIMEOUT_SECONDS = 120


class Database:
    identifier_quote = '"'

    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def execute(self, sql, *parameters):
        return self.connection.execute(sql, *parameters)

    def fetch_rows(self, sql):
        return self.execute(sql).fetchall()

    def create_table(self, tree, rows, sql_type=None):
        """Create the table t with the tree's columns, each of its default SQL type or of `sql_type`."""
        names = [column.name for column in tree.columns]
        quoted_names = list(map(self._quote_identifier, names))
        types = [sql_type or self._get_default_sql_type(column) for column in tree.columns]
        definitions = ", ".join(map(" ".join, zip(quoted_names, types, strict=True)))
        self.execute("DROP TABLE IF EXISTS t")
        self.execute(f"CREATE TABLE t ({definitions})")
        placeholders = ", ".join(["%s" if self.dialect in ("postgres", "mysql") else "?"] * len(names))
        parameters = [self._convert_parameter(row[name]) for row in rows for name in names]
        # PostgreSQL reuses free space in earlier pages, which reorders the rows unless they are clustered.
        if self.dialect == "postgres":
            self.execute("ALTER TABLE t ADD row_index SERIAL PRIMARY KEY")
        self.execute(f"INSERT INTO t VALUES {', '.join([f'({placeholders})'] * len(rows))}", parameters)
        if self.dialect == "postgres":
            self.execute("CLUSTER t USING t_pkey; ALTER TABLE t DROP row_index")

    def score_rows(self, tree, rows, sql_type=None, query=None):
        self.create_table(tree, rows, sql_type)
        end = 1 + len(tree.classes)
        leaf_index = end + (tree.n_scores if tree.is_model_tree and tree.classes else 0)
        return [
            (row[0], row[1:end], row[leaf_index])
            for row in self.fetch_rows(query or to_sql(tree, self.dialect))
        ]

    def get_column_names(self, sql):
        return [column[0] for column in self.execute(sql).description]

    def _convert_parameter(self, value):
        if self.dialect == "sqlite":
            return str(value) if isinstance(value, datetime) else value
        return str(value) if isinstance(value, float) else value  # DuckDB would bind NaN as NULL.

    def _quote_identifier(self, name):
        quote = self.identifier_quote
        return quote + name.replace(quote, quote * 2) + quote

    def _get_default_sql_type(self, column):
        return _SQL_TYPES[_get_value_type(column)]


class MariaDatabase(Database):
    identifier_quote = "`"

    def execute(self, sql, *parameters):
        cursor = self.connection.cursor()
        cursor.execute(sql, *parameters)
        return cursor

    def _get_default_sql_type(self, column):
        return super()._get_default_sql_type(column).replace("TIMESTAMP", "DATETIME(6)")


class SparkDatabase(Database):
    """`connection` is a session. Rows go through Parquet, so that Spark compiles the query."""

    identifier_quote = "`"

    def execute(self, sql):
        return self.connection.sql(sql)

    def fetch_rows(self, sql):
        return list(map(tuple, self.execute(sql).collect()))

    def create_table(self, tree, rows, sql_type=None):
        arrays = {}
        for column in tree.columns:
            arrow_type = None if sql_type else _ARROW_TYPES[_get_value_type(column)]
            arrays[column.name] = pa.array([row[column.name] for row in rows], arrow_type)
        path = Path(self.connection.conf.get("spark.local.dir"), f"{token_hex()}.parquet")
        pq.write_table(pa.table(arrays), path)
        frame = self.connection.read.parquet(str(path))
        if sql_type:
            frame = frame.selectExpr(
                *(f"CAST({name} AS {sql_type}) AS {name}" for name in map(self._quote_identifier, arrays))
            )
        frame.createOrReplaceTempView("t")


def _get_value_type(column):
    if column.is_categorical:
        return type(column.levels[0]) if column.levels else str
    return datetime if column.kind is ColumnType.DATE else float


@contextmanager
def open_database(dialect):
    connect = {
        "sqlite": lambda: closing(sqlite3.connect(":memory:")),
        "duckdb": duckdb.connect,
        "postgres": _start_postgres,
        "mysql": _start_mariadb,
        "spark": _start_spark,
    }
    database_class = {"mysql": MariaDatabase, "spark": SparkDatabase}.get(dialect, Database)
    with connect[dialect]() as connection:
        yield database_class(dialect, connection)


@contextmanager
def _start_postgres():
    """Start a temporary server on the loopback interface."""
    psycopg = pytest.importorskip("psycopg")
    debian_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    pg_ctl = debian_paths[-1] if debian_paths else shutil.which("pg_ctl")
    if pg_ctl is None:
        pytest.skip("PostgreSQL is not installed, so its export is not tested.")
    user = "nobody" if os.getuid() == 0 else None  # The server does not run as root.
    with TemporaryDirectory() as directory:

        def run_pg_ctl(*arguments):
            command = [pg_ctl, *arguments, "--silent", "--pgdata", "data"]
            subprocess.run(command, cwd=directory, user=user, check=True, timeout=_STARTUP_TIMEOUT_SECONDS)

        password, port = token_hex(), _find_free_port()
        Path(directory, "password").write_text(password)
        for path in (directory, Path(directory, "password")) if user else ():
            shutil.chown(path, user)
        run_pg_ctl(
            "initdb", "-o", "--no-sync --no-locale -E UTF8 -U tests -A scram-sha-256 --pwfile password"
        )
        run_pg_ctl("start", "--log", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k ''")
        try:
            connection_options = {"user": "tests", "password": password, "dbname": "postgres"}
            with psycopg.connect(
                host="127.0.0.1", port=port, autocommit=True, **connection_options
            ) as connection:
                yield connection
        finally:
            run_pg_ctl("stop", "--mode", "immediate")


@contextmanager
def _start_mariadb():
    """Start a temporary server with no TCP port. Its Unix socket is in a directory that only we can read."""
    pymysql = pytest.importorskip("pymysql")
    executable = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
    if executable is None:
        pytest.skip("MariaDB is not installed, so the mysql dialect is not run.")
    with TemporaryDirectory() as directory:
        socket_path = Path(directory, "socket")
        command = [executable, "--no-defaults", "--skip-networking", "--skip-grant-tables"]
        command += [f"--datadir={directory}", f"--socket={socket_path}", "--innodb-log-file-size=4M"]
        command += ["--user=root"] if os.getuid() == 0 else []
        with subprocess.Popen(command) as server:
            try:
                deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
                while not _is_listening(socket_path):
                    assert server.poll() is None and time.monotonic() < deadline, "MariaDB did not start."
                    time.sleep(0.05)
                with pymysql.connect(unix_socket=str(socket_path), autocommit=True) as connection:
                    connection.query("CREATE DATABASE tests CHARACTER SET utf8mb4")
                    connection.select_db("tests")
                    yield connection
            finally:
                server.kill()


def _is_listening(socket_path):
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(socket_path)) == 0


@contextmanager
def _start_spark():
    """Start a local session on the loopback interface, with no web UI."""
    sql = pytest.importorskip(
        "pyspark.sql", reason="pyspark is not installed; it is in the extra test-spark."
    )
    if not shutil.which("java"):
        pytest.skip("Java is not installed, so the spark dialect is not run.")
    with TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        monkeypatch.setenv("SPARK_LOCAL_HOSTNAME", "localhost")
        monkeypatch.setenv("SPARK_HOME", str(Path(sql.__file__).parents[1]))
        options = {
            "spark.master": "local[1]",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # For a fast start.
            "spark.ui.enabled": "false",
            "spark.local.dir": directory,
            "spark.sql.warehouse.dir": directory,
            "spark.sql.session.timeZone": "America/New_York",  # The results must not depend on it.
        }
        with sql.SparkSession.builder.config(map=options).getOrCreate() as session:
            yield session


def _find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
