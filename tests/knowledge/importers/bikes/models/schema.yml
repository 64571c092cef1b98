version: 2
sources:
  - name: app
    schema: "{{ env_var('BIKES_RAW_SCHEMA', 'landing') }}"
    tables:
      - name: trips
        identifier: trip_log
        description: Trips as the app logs them.
        tests:
          - unique_combination_of_columns:
              combination_of_columns: [rider_id, started_at]
      - name: riders
        description: Riders as the app stores them.
        columns:
          - name: country
            tests:
              - relationships: {to: "ref('countries')", field: code}
seeds:
  - name: countries
    columns:
      - name: code
        data_tests: [unique, not_null]
models:
  - name: rides
    description: One row for each ride.
    columns:
      - name: fare
        description: '{{ doc("fare") }}'
      - name: dock
        data_tests:
          - accepted_values:
              arguments:
                values: ['010', '007']
          - unique:
              config: {where: "fare > 900"}
      - name: tip
        description: A column that was dropped.
  - name: riders
    description: One row for each rider.
    columns:
      - name: plan
        description: D by the day, Y by the year
        data_tests:
          - accepted_values: {values: [D, Y]}
  - name: unbuilt
    description: Never run.
