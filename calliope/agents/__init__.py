"""The router and the two built-in agents, as LangGraph graphs."""
