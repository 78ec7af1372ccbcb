# A fev benchmark file: twenty tasks of fev-bench, GIFT-Eval and the Chronos zero-shot set. README.md has credits.
shared:
  - &plain {quantile_levels: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9], eval_metric: MASE, extra_metrics: [WQL]}
  - &chronos {<<: *plain, dataset_path: autogluon/chronos_datasets}
  - &fev {<<: *plain, dataset_path: autogluon/fev_datasets, extra_metrics: [{name: WQL, epsilon: 1.0}]}
  - &ett {<<: *fev, target: [HUFL, HULL, MUFL, MULL, LUFL, LULL, OT]}
tasks:
  - {<<: *fev, task_name: hospital, dataset_config: hospital, horizon: 12, num_windows: 4, seasonality: 12}
  - {<<: *chronos, task_name: car_parts, dataset_config: monash_car_parts, horizon: 12, num_windows: 1, seasonality: 12}
  - {<<: *chronos, task_name: m3_quarterly, dataset_config: monash_m3_quarterly,
     horizon: 8, num_windows: 1, seasonality: 4}
  - {<<: *chronos, task_name: m3_yearly, dataset_config: monash_m3_yearly,
     horizon: 6, num_windows: 1, seasonality: 1}
  - {<<: *chronos, task_name: m1_monthly, dataset_config: monash_m1_monthly,
     horizon: 18, num_windows: 1, seasonality: 12}
  - {<<: *chronos, task_name: tourism_monthly, dataset_config: monash_tourism_monthly,
     horizon: 24, num_windows: 1, seasonality: 12}
  - {<<: *chronos, task_name: tourism_quarterly, dataset_config: monash_tourism_quarterly,
     horizon: 8, num_windows: 1, seasonality: 4}
  - {<<: *chronos, task_name: m4_hourly, dataset_config: m4_hourly, horizon: 48, num_windows: 1, seasonality: 24}
  - {<<: *chronos, task_name: m4_weekly, dataset_config: m4_weekly, horizon: 13, num_windows: 1, seasonality: 1}
  - {<<: *fev, task_name: epf_de, dataset_config: epf_de, horizon: 24, num_windows: 20, seasonality: 24,
     known_dynamic_columns: [PV+Wind Forecast, Ampirion Load Forecast]}
  - {<<: *fev, task_name: epf_np, dataset_config: epf_np, horizon: 24, num_windows: 20, seasonality: 24,
     known_dynamic_columns: [Grid load forecast, Wind power forecast]}
  - {<<: *fev, task_name: epf_fr, dataset_config: epf_fr, horizon: 24, num_windows: 20, seasonality: 24,
     known_dynamic_columns: [Generation forecast, System load forecast]}
  - {<<: *chronos, task_name: exchange, dataset_config: exchange_rate, horizon: 30, num_windows: 1, seasonality: 5}
  - {<<: *chronos, task_name: saugeen_daily, dataset_config: monash_saugeenday, target: T1,
     horizon: 30, num_windows: 20, seasonality: 1}
  - {<<: *ett, task_name: ett_1d, dataset_config: ETT_1D, horizon: 28, num_windows: 20, seasonality: 7}
  - {<<: *ett, task_name: ett_1w, dataset_config: ETT_1W, horizon: 13, num_windows: 5, seasonality: 1}
  - {<<: *ett, task_name: ett_15t, dataset_config: ETT_15T, horizon: 96, num_windows: 20, seasonality: 96}
  # Salesforce/GiftEval has these three, but not in fev's schema, so they need a mirror.
  - {<<: *plain, task_name: us_births_daily, dataset_path: us_births_daily.parquet,
     horizon: 30, num_windows: 20, seasonality: 1}
  - {<<: *plain, task_name: us_births_monthly, dataset_path: us_births_monthly.parquet,
     horizon: 12, num_windows: 2, seasonality: 12}
  - {<<: *plain, task_name: saugeen_monthly, dataset_path: saugeen_monthly.parquet,
     horizon: 12, num_windows: 7, seasonality: 12}
