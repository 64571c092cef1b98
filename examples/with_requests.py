"""Ask, upload, train and export with plain `requests`. Start a server first, with `make run`."""

import os
from pathlib import Path

import requests

API = os.environ.get("CALLIOPE_URL", "http://127.0.0.1:8484") + "/api"


def call(method, path, **content):
    response = requests.request(method, API + path, **content)
    if not response.ok:
        raise SystemExit(response.json()["error"]["message"])
    return response


run = call("POST", "/chat", json={"message": "What are the top 5 products by quantity sold?"}).json()
print(run["answer"], run["sql"], sep="\n")
print(call("GET", f"/tables/{run['tables'][0]['id']}", params={"format": "csv"}).text)

session = run["session_id"]
with Path(__file__).with_name("deliveries.csv").open("rb") as file:
    call("POST", f"/sessions/{session}/files", files={"file": file})
run = call("POST", "/chat", json={"message": "What is the mean of cost? Plot it", "session_id": session}).json()
print(run["answer"], run["code"], sep="\n")

(item,) = call("POST", "/rag/train", json={"documentation": "A big order has five or more items."}).json()["ids"]
call("DELETE", f"/rag/items/{item}")

Path("session.ipynb").write_bytes(call("GET", f"/sessions/{session}/notebook").content)
