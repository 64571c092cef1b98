#!/bin/sh
# Ask, upload, train and export with curl. Start a server first, with `make run`.
set -eu
API=${CALLIOPE_URL:-http://127.0.0.1:8484}/api

call() { curl --silent --show-error --fail-with-body "$@"; }
post() { call "$API$1" --header 'Content-Type: application/json' --data "$2"; }
pick() { python3 -c "import json, sys; print(json.load(sys.stdin)$1)"; }

session=$(post /sessions '{}' | pick '["session_id"]')

post /chat '{"message": "What are the top 5 products by quantity sold?", "session_id": "'"$session"'"}' | pick '["answer"]'

call "$API/sessions/$session/files" --form "file=@$(dirname "$0")/deliveries.csv" | pick '["path"]'
# With "stream", each step and token is a server-sent event. The last one holds the run.
post /chat '{"message": "What is the mean of cost? Plot it", "session_id": "'"$session"'", "stream": true}'

item=$(post /rag/train '{"documentation": "A big order has five or more items."}' | pick '["ids"][0]')
call --request DELETE "$API/rag/items/$item"

call "$API/sessions/$session/notebook" --output session.ipynb
