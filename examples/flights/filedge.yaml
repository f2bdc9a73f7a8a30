# Every flight that left New York in 2013, in one file for each day. `make flights` lands and loads them.
pipelines:
  nyc:
    dir: var/landing
    format: csv
    source_manifest: required
    dest_table: flights
    columns:
      - {source: year, type: integer}
      - {source: month, type: integer}
      - {source: day, type: integer}
      - {source: dep_time, type: integer, required: false}
      - {source: sched_dep_time, type: integer}
      - {source: dep_delay, type: integer, required: false}
      - {source: arr_time, type: integer, required: false}
      - {source: sched_arr_time, type: integer}
      - {source: arr_delay, type: integer, required: false}
      - {source: carrier, type: string}
      - {source: flight, type: integer}
      - {source: tailnum, type: string} # Text stays as typed, so a missing one is the word NA.
      - {source: origin, type: string}
      - {source: dest, type: string}
      - {source: air_time, type: integer, required: false}
      - {source: distance, type: integer}
      - {source: hour, type: integer}
      - {source: minute, type: integer}
      - {source: time_hour, type: timestamp}
