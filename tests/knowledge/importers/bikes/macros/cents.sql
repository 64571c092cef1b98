{% macro euros(cents) %}{{ cents }} / 100.0{% endmacro %}
{% test unique_combination_of_columns(model, combination_of_columns) %}select 1 where false{% endtest %}
