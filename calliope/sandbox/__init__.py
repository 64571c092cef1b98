"""Runs model-written code outside the server, in one confined ipykernel per session.

`kernels` is the way in. It keeps a `kernel` per session, started under a `supervisor` as `isolation` says.
`guest/` is what runs on the other side. docs/security.md says what each mode stops.
"""
