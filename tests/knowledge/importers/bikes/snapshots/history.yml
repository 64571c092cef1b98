snapshots:
  - name: rider_history
    description: A row for each version of a rider.
    relation: source('app', 'riders')
    config: {unique_key: id, strategy: check, check_cols: all}
