name: bikes
profile: bikes
models:
  bikes:
    +materialized: table
    marts:
      +schema: marts
