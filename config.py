"""Your deployment. `main.py` loads this file; other commands load it when CALLIOPE_CONFIG names it."""

from calliope.compose import Registry, Settings

# Read from the environment, and from a `.env` beside this file. A keyword argument here wins over both.
# The main ones (docs/settings.md has them all):
#
#   SQL_DATASOURCES_JSON   [{"name": "shop", "url": "sqlite:///shop.db"}]; unset, a generated demo shop
#   LLM_PROVIDER           auto, ollama, gemini, openai, anthropic or embedded
#   OLLAMA_MODEL           also GEMINI_MODEL, EMBEDDED_MODEL, and one for each role, such as OLLAMA_SQL_MODEL
#   DATA_DIR               where sessions, training and files are kept
#   PORT                   8484
settings = Settings()


def register(registry: Registry) -> None:
    """Add your own tools, agents and model providers here. docs/composing.md has examples."""
