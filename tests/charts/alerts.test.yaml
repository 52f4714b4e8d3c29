# promtool test rules tests/charts/alerts.test.yaml
rule_files:
  - ../../charts/pumice/files/alerts.yaml
tests:
  - name: A timeout fires for half an hour, and a restart does not
    interval: 1m
    input_series:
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
      - {series: 'hero_drains_exhausted{pod="a"}', values: 1x20}
      - {series: 'hero_drain_marks_waiting{pod="a"}', values: 16x20}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 4m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="HeroOutOfDrainAttempts"}', value: 1}
          - {labels: '{alertname="HeroDrainTaintsStuck"}', value: 1}
