"""Whether a message's words point at the database or at an upload. Small models do not look this up."""

from pathlib import PurePosixPath

from calliope.agents.intent import refers_back
from calliope.core.words import search_terms
from calliope.knowledge.retrieval import Retrieved
from calliope.sandbox.workspace import FileInfo
from calliope.sessions.conversation import Conversation, Turn
from calliope.sessions.open_session import Frame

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


def question_followed(conversation: Conversation, retrieved: Retrieved | None) -> Turn | None:
    """The question that the message refers back to, unless it turns to the database or to a term trained for it."""
    if retrieved:
        for_database = {"database", "sql", *search_terms(retrieved.datasource.name)}
        has_trained_term = any(item.kind in ("documentation", "definition") for item in retrieved.items)
        if has_trained_term or not for_database.isdisjoint(search_terms(conversation.message)):
            return None
    return conversation.last_question if refers_back(conversation.message) else None
