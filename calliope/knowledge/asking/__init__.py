"""Matches a question's words to metrics, groups, values and a period, for a model too small to write their SQL.

A reading counts only if it accounts for every word. So a word that is not understood never changes a figure: the
question then goes the usual way. The words of grammar are English, and other questions are translated first.
"""
