"""The `config.py` of the cluster's processes. Its model follows orders in the question, and files in GATES."""

import os
import re
import time
from pathlib import Path

from calliope.models.scripted import ScriptedModel

GATES = Path(os.environ["GATES"])


def reply(messages):
    gate, text = re.findall(r"\[(\w*)\|(.*?)\|\]", "\n".join(each.text for each in messages), re.DOTALL)[-1]
    if gate:
        with (GATES / f"{gate}.reached").open("a") as file:
            print(os.getpid(), file=file)
        while not (GATES / f"{gate}.open").exists():
            time.sleep(0.05)
    return "Done." if "-- finished --" in messages[-1].text else text


def register(registry):
    model = ScriptedModel()
    model.script(*[reply] * 1000)
    registry.add_provider("ordered", lambda name: model)
