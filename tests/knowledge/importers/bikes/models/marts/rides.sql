{{ config(alias='fct_rides') }}
select * from {{ source('app', 'trips') }}
