"""Whether a message's words point at the database or at an upload. An aid for small models, which do not look."""

from itertools import takewhile
from pathlib import PurePosixPath

from calliope.knowledge.retrieval import Retrieved
from calliope.sandbox.workspace import FileInfo
from calliope.sessions.conversation import CHAT, Conversation
from calliope.sessions.open_session import Frame
from calliope.sql.words import search_terms

MOST_MENTIONS = 3
DATABASE, UPLOAD = "the database", "the uploaded file"
_FILE_WORDS = set(search_terms("file upload uploaded csv excel spreadsheet sheet workbook dataset dataframe"))


def mentioned_names(message: str, uploads: list[Frame], retrieved: Retrieved | None) -> dict[str, list[str]]:
    """The names that the message uses, by the one place that has them."""
    tables = retrieved.ranked_tables if retrieved else []
    in_database = [table.name for table in tables] + [column.name for table in tables for column in table.columns]
    in_uploads = [column.name for upload in uploads for column in upload.table.columns]

    def only_in(names: list[str], others: list[str]) -> list[str]:
        telling = set(search_terms(message)) - set(search_terms(" ".join(others)))
        by_term = {term: name for name in reversed(names) for term in search_terms(name) if term in telling}
        return [name for name in dict.fromkeys(names) if name in by_term.values()][:MOST_MENTIONS]

    places = {DATABASE: only_in(in_database, in_uploads), UPLOAD: only_in(in_uploads, in_database)}
    return {place: names for place, names in places.items() if names}


def speaks_of_a_file(message: str, files: list[FileInfo]) -> bool:
    terms = set(search_terms(message))
    names = (set(search_terms(PurePosixPath(file.path).stem)) for file in files)
    return not terms.isdisjoint(_FILE_WORDS) or any(name and name <= terms for name in names)


def file_followed(conversation: Conversation, uploads: list[Frame], retrieved: Retrieved | None) -> list[str]:
    """The columns of an upload that the conversation is about, unless the message turns to a trained term."""
    if retrieved and any(item.kind in ("documentation", "definition") for item in retrieved.items):
        return []
    asked = [turn for turn in reversed(conversation.earlier) if turn.agent != CHAT]
    for turn in takewhile(lambda turn: turn.agent == "codeact" and not turn.queries, asked):
        if names := mentioned_names(turn.question, uploads, None):
            return names[UPLOAD]
    return []
