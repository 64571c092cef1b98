semantic_models:
  - name: rides
    model: ref('rides')
    defaults: {agg_time_dimension: started}
    entities:
      - {name: ride, type: primary, expr: id}
      - {name: rider, type: foreign, expr: rider_id}
    dimensions:
      - {name: started, type: time, expr: started_at, description: When it began., type_params: {time_granularity: day}}
      - {name: is_dear, type: categorical, expr: fare > 250}
    measures:
      - {name: fares, agg: sum, expr: fare}
      - {name: ride_count, agg: count, expr: 1, create_metric: true}
      - {name: dear_rides, agg: sum_boolean, expr: fare > 250, create_metric: true}
      - {name: people, agg: count_distinct, expr: rider_id, create_metric: true}
      - {name: mean_fare, agg: average, expr: fare, create_metric: true}
      - {name: middle_fare, agg: median, expr: fare, create_metric: true}
      - name: last_fare
        agg: sum
        expr: fare
        create_metric: true
        non_additive_dimension: {name: started, window_choice: max}
  - name: riders
    model: ref('riders')
    entities:
      - {name: rider, type: primary, expr: id}
    dimensions:
      - {name: country, type: categorical}
metrics:
  - name: norway_share
    label: Norway's share
    type: ratio
    type_params:
      numerator: {name: takings, filter: "{{ Dimension('rider__country') }} = 'NO'"}
      denominator: takings
  - name: takings
    label: Takings
    description: All fares, in cents.
    type: simple
    type_params: {measure: fares}
  - name: january_takings
    label: January
    type: simple
    type_params:
      measure: {name: fares, filter: "{{ Entity('rider') }} = 1 OR {{ Entity('rider') }} = 2"}
    filter: "{{ TimeDimension('metric_time', 'month') }} = '2025-01-01'"
  - name: dear_less_cheap
    label: Dear less cheap
    type: derived
    filter: "{{ Dimension('rider__country') }} = 'NO'"
    type_params:
      expr: (dear - cheap) / 100
      metrics:
        - {name: takings, alias: dear, filter: "{{ Dimension('ride__is_dear') }}"}
        - {name: takings, alias: cheap, filter: "NOT {{ Dimension('ride__is_dear') }}"}
  - name: running_takings
    label: Running takings
    type: cumulative
    type_params: {measure: fares}
  - name: running_euros
    label: Running euros
    type: derived
    type_params: {expr: running_takings / 100, metrics: [{name: running_takings}]}
  - name: growth
    label: Growth
    type: derived
    type_params:
      expr: takings - earlier
      metrics: [{name: takings}, {name: takings, alias: earlier, offset_window: 1 month}]
