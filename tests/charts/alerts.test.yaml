# promtool test rules tests/charts/alerts.test.yaml
rule_files:
  - ../../charts/pumice/files/alerts.yaml
tests:
  - name: A timeout fires for half an hour, and a restart does not
    interval: 1m
    input_series:
      - {series: 'pumice_problems{pod="a"}', values: 0x70}
      - {series: 'hero_drains_timed_out_total{pod="a"}', values: 0x9 1x40 0x20}
      - {series: 'hero_drains_timed_out_total{pod="b"}', values: 0x70}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 9m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{alertname="HeroDrainTimedOut"}', value: 1}]
      - {expr: count(ALERTS), eval_time: 55m, exp_samples: []}
  - name: The gauges fire only once they have lasted
    interval: 1m
    input_series:
      - {series: 'pumice_problems{pod="a"}', values: 0x70}
      - {series: 'hero_drains_exhausted{pod="a"}', values: 1x20}
      - {series: 'hero_drain_marks_waiting{pod="a"}', values: 16x20}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 4m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="HeroOutOfDrainAttempts"}', value: 1}
          - {labels: '{alertname="HeroDrainTaintsStuck"}', value: 1}
  - name: A takeover, a few failed binds and a backlog that clears fire nothing
    interval: 1m
    input_series:
      - {series: 'pumice_problems{pod="a"}', values: 0x70}
      - {series: 'pumice_leading{pod="a",role="scheduler"}', values: 1x9 0x30}
      - {series: 'pumice_leading{pod="b",role="scheduler"}', values: 0x10 1x29}
      - {series: 'pumice_ticks_total{pod="a"}', values: 0+60x40}
      - {series: 'pumice_binds_total{result="success"}', values: 0+100x40}
      - {series: 'pumice_binds_total{result="error"}', values: 0+1x40}
      - {series: 'pumice_statuses_owed{pod="a"}', values: 9000-1500x5 0x34}
      - {series: 'pumice_loop_age_seconds{pod="b"}', values: 0.2x40}
      - {series: 'pumice_database_up{pod="a"}', values: 1x9 0 1x29}
      - {series: 'pumice_config_valid{config="scheduler"}', values: 1x40}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 11m, exp_samples: []}
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 13m, exp_samples: []}
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 35m, exp_samples: []}
  - name: No worker is scraped
    interval: 1m
    input_series:
      - {series: 'pumice_problems{pod="a"}', values: 0x4 stale}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 4m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="PumiceDown"}', value: 1}
  - name: The workers have gone, and discovery runs on alone
    interval: 1m
    input_series:
      - {series: 'pumice_problems{pod="discovery"}', values: 0x20}
      - {series: 'pumice_leading{pod="discovery",role="hypernodes"}', values: 1x20}
      - {series: 'pumice_leading{pod="a",role="scheduler"}', values: 1x4 stale}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 4m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="PumiceNoScheduler"}', value: 1}
  - name: Both workers stand by
    interval: 1m
    input_series:
      - {series: 'pumice_problems{pod="a"}', values: 0x70}
      - {series: 'pumice_leading{pod="a",role="scheduler"}', values: 0x9}
      - {series: 'pumice_leading{pod="b",role="scheduler"}', values: 0x9}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 1m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="PumiceNoLeader"}', value: 1}
  - name: A database that is down is not also a stalled publisher
    interval: 1m
    input_series:
      - {series: 'pumice_problems{pod="a"}', values: 0x70}
      - {series: 'pumice_database_up{pod="a"}', values: 0x9 1x20}
      - {series: 'pumice_publisher_age_seconds{pod="a"}', values: 0+60x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="PumiceDatabaseDown"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="PumicePublisherStalled"}', value: 1}
  - name: A leader in trouble
    interval: 1m
    input_series:
      - {series: 'pumice_problems{pod="a"}', values: 0x70}
      - {series: 'pumice_leading{pod="a",role="scheduler"}', values: 1x40}
      - {series: 'pumice_ticks_total{pod="a"}', values: 7x40}
      - {series: 'pumice_loop_age_seconds{pod="a"}', values: 0+60x40}
      - {series: 'pumice_config_valid{config="scheduler"}', values: 0x40}
      - {series: 'pumice_binds_total{result="success"}', values: 0+10x40}
      - {series: 'pumice_binds_total{result="error"}', values: 0+5x40}
      - {series: 'pumice_binds_waiting{pod="a"}', values: 500x40}
      - {series: 'pumice_statuses_owed{pod="a"}', values: 5000x40}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 1m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="PumiceNoTicks"}', value: 1}
          - {labels: '{alertname="PumiceSessionsStalled"}', value: 1}
          - {labels: '{alertname="PumiceConfigRefused"}', value: 1}
          - {labels: '{alertname="PumiceBindErrors"}', value: 1}
          - {labels: '{alertname="PumiceBindsBackedUp"}', value: 1}
          - {labels: '{alertname="PumiceStatusesBehind"}', value: 1}
  - name: Failing hardware
    interval: 1m
    input_series:
      - {series: 'pumice_problems{pod="a"}', values: 0x70}
      - {series: 'pumice_leading{pod="a",role="scheduler"}', values: 1x40}
      - {series: 'pumice_nodes{health="healthy"}', values: 5x40}
      - {series: 'pumice_nodes{health="not_ready"}', values: 0x4 3x35}
      - {series: 'pumice_nodes{health="sick"}', values: 0x4 1x35}
      - {series: 'pumice_nodes{health="quarantined"}', values: 0x4 1x35}
      - {series: 'pumice_nodes{health="quarantine_withheld"}', values: 0x4 1x35}
      - {series: 'pumice_node_outage{pod="a"}', values: 0x4 1x35}
      - {series: 'pumice_broken_gangs{pod="a"}', values: 0x4 1x35}
    promql_expr_test:
      - {expr: 'count(ALERTS)', eval_time: 4m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="PumiceNodesNotReady"}', value: 1}
          - {labels: '{alertname="PumiceNodesSick"}', value: 2}
          - {labels: '{alertname="PumiceQuarantineWithheld"}', value: 1}
          - {labels: '{alertname="PumiceNodeOutage"}', value: 1}
          - {labels: '{alertname="PumiceGangsBroken"}', value: 1}
  - name: Jobs in the way fire only in the last hour
    interval: 1m
    input_series:
      - {series: 'pumice_problems{pod="a"}', values: 0x70}
      - {series: 'pumice_reservation_starts_in_seconds{reservation="busy"}', values: 4800-60x40}
      - {series: 'pumice_reservation_jobs_in_the_way{reservation="busy"}', values: 2x40}
      - {series: 'pumice_reservation_starts_in_seconds{reservation="clear"}', values: 0x40}
      - {series: 'pumice_reservation_jobs_in_the_way{reservation="clear"}', values: 0x40}
      - {series: 'pumice_reservations{phase="Refused"}', values: 0x20 1x20}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 19m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="PumiceJobsInReservationsWay"}', value: 1}
          - {labels: '{alertname="PumiceReservationRefused"}', value: 1}
