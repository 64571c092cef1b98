import os
import re

from pydantic import SecretStr

from calliope.core.settings import Settings

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")
_SECRET_IN_TEXT = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=key=)[^&\s]+|(?<=Bearer )\S+|\b(?:sk-|AIza|hf_)[\w-]{16,}")


def redact(text: str, settings: Settings) -> str:
    """Takes out the secrets of the settings and the environment, and whatever looks like one."""
    configured = [*(value for _, value in settings), *(each.key for each in settings.api_keys_json or ())]
    secrets = [value.get_secret_value() for value in configured if isinstance(value, SecretStr)]
    secrets += [value for name, value in os.environ.items() if _SECRET_NAME.search(name) and len(value) >= 8]
    for secret in filter(None, secrets):
        text = text.replace(secret, "***")
    return _SECRET_IN_TEXT.sub("***", text)
