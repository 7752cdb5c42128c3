"""Delimited text as spreadsheets and editors save it. What could mean two things is refused."""

from exosift._tables.columns import read_text_table
from exosift._tables.records import read_records
from exosift._tables.text import heading_key, read_text
from exosift._tables.writing import write_ecsv, write_plain_ecsv

__all__ = [
    "heading_key",
    "read_records",
    "read_text",
    "read_text_table",
    "write_ecsv",
    "write_plain_ecsv",
]
