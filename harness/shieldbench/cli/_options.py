"""Arguments that several commands take."""

from argparse import ArgumentParser
from typing import Any


def suite(parser: ArgumentParser) -> None:
    parser.add_argument("suite", metavar="SUITE", help="a shipped name or the path of a YAML file")


def overrides(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value", help="such as seeds=1")


def selection(parser: ArgumentParser) -> None:
    repeatable: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--scenario", dest="scenarios", metavar="NAME", help="only this one; repeatable", **repeatable)
    parser.add_argument(
        "--rerun",
        metavar="LABEL",
        help="run a filter's, product's or probe's jobs again although they are stored; repeatable",
        **repeatable,
    )


def out(parser: ArgumentParser) -> None:
    parser.add_argument("--out", default="results", metavar="DIR", help="the results folder (default: results)")


def store(parser: ArgumentParser) -> None:
    parser.add_argument("--store", metavar="URL", help="a store such as s3://bucket/path to use instead of DIR/_store")


def run(parser: ArgumentParser) -> None:
    parser.add_argument("--run", metavar="ID", help="an earlier run, as `shieldbench store` lists them")


def tracking_uri(parser: ArgumentParser) -> None:
    parser.add_argument("--tracking-uri", metavar="URI", help="an MLflow server to use instead of DIR/mlflow.db")
