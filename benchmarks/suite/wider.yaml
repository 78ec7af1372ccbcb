# A fev benchmark file: twenty-five tasks cut from real tables, on no leaderboard. README.md has credits.
# Their data is not hosted, so they need a mirror.
shared:
  - &wider {quantile_levels: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9], eval_metric: MASE,
            extra_metrics: [{name: WQL, epsilon: 1.0}]}
tasks:
  - {<<: *wider, task_name: bakery_1d, dataset_path: bakery_1d.parquet,
     horizon: 28, num_windows: 8, seasonality: 7,
     known_dynamic_columns: [is_holiday, is_holiday_next2days, is_schoolholiday, promotion_currentweek],
     past_dynamic_columns: [rain, temperature], static_columns: [store, product]}
  - {<<: *wider, task_name: yaz_restaurant_1d, dataset_path: yaz_restaurant_1d.parquet,
     horizon: 28, num_windows: 8, seasonality: 7, known_dynamic_columns: [is_holiday, is_closed],
     past_dynamic_columns: [temperature, rain, sunshine]}
  - {<<: *wider, task_name: orange_juice_1w, dataset_path: orange_juice_1w.parquet,
     horizon: 13, num_windows: 3, seasonality: 1, known_dynamic_columns: [price, deal, feat],
     static_columns: [store, brand]}
  - {<<: *wider, task_name: stallion_1m, dataset_path: stallion_1m.parquet,
     horizon: 6, num_windows: 2, seasonality: 12,
     known_dynamic_columns: [price_regular, discount_in_percent, easter_day, christmas],
     past_dynamic_columns: [industry_volume, avg_max_temp], static_columns: [agency, sku]}
  - {<<: *wider, task_name: aus_retail_1m, dataset_path: aus_retail_1m.parquet,
     horizon: 12, num_windows: 4, seasonality: 12, static_columns: [state, industry]}
  - {<<: *wider, task_name: vic_elec_30t, dataset_path: vic_elec_30t.parquet,
     horizon: 96, num_windows: 20, seasonality: 48, known_dynamic_columns: [temperature, holiday]}
  - {<<: *wider, task_name: rooftop_pv_1h, dataset_path: rooftop_pv_1h.parquet,
     horizon: 24, num_windows: 20, seasonality: 24,
     known_dynamic_columns: [direct_radiation, diffuse_radiation, clear_sky_radiation, cloud_cover]}
  - {<<: *wider, task_name: france_load_1w, dataset_path: france_load_1w.parquet,
     horizon: 13, num_windows: 20, seasonality: 1, known_dynamic_columns: [temperature],
     past_dynamic_columns: [industrial_production]}
  - {<<: *wider, task_name: wind_turbine_10t, dataset_path: wind_turbine_10t.parquet,
     horizon: 144, num_windows: 20, seasonality: 144, past_dynamic_columns: [wind_speed, wind_direction]}
  - {<<: *wider, task_name: buildings_1h, dataset_path: buildings_1h.parquet,
     horizon: 168, num_windows: 10, seasonality: 24}
  - {<<: *wider, task_name: ms_ingress_1t, dataset_path: ms_ingress_1t.parquet,
     horizon: 60, num_windows: 20, seasonality: 1440,
     target: [ingress_01, ingress_02, ingress_03, ingress_04, ingress_05]}
  - {<<: *wider, task_name: ms_mongodb_5t, dataset_path: ms_mongodb_5t.parquet,
     horizon: 288, num_windows: 6, seasonality: 288, target: [mongo_01, mongo_02, mongo_03, mongo_04]}
  - {<<: *wider, task_name: ms_latency_1h, dataset_path: ms_latency_1h.parquet,
     horizon: 24, num_windows: 8, seasonality: 24, target: [outbound_01, outbound_02, outbound_03, outbound_04,
     outbound_05, outbound_06, outbound_07, outbound_08, outbound_09, outbound_10, outbound_11, outbound_12,
     outbound_13, outbound_14, outbound_15, outbound_16, outbound_17, outbound_18, outbound_19, outbound_20,
     outbound_21, outbound_22, outbound_23]}
  - {<<: *wider, task_name: ms_rates_1h, dataset_path: ms_rates_1h.parquet,
     horizon: 24, num_windows: 10, seasonality: 24}
  - {<<: *wider, task_name: bike_sharing_1h, dataset_path: bike_sharing_1h.parquet,
     horizon: 168, num_windows: 20, seasonality: 24, known_dynamic_columns: [holiday, workingday, temp, hum, rain]}
  - {<<: *wider, task_name: chicago_trains_1d, dataset_path: chicago_trains_1d.parquet,
     horizon: 28, num_windows: 10, seasonality: 7}
  - {<<: *wider, task_name: melbourne_pedestrians_1h, dataset_path: melbourne_pedestrians_1h.parquet,
     horizon: 168, num_windows: 10, seasonality: 24}
  - {<<: *wider, task_name: madrid_transport_1d, dataset_path: madrid_transport_1d.parquet,
     horizon: 28, num_windows: 10, seasonality: 7, target: [metro, bus, road, train]}
  - {<<: *wider, task_name: us_flu_admissions_1w, dataset_path: us_flu_admissions_1w.parquet,
     horizon: 8, num_windows: 7, seasonality: 1}
  - {<<: *wider, task_name: italy_covid_1d, dataset_path: italy_covid_1d.parquet,
     horizon: 28, num_windows: 20, seasonality: 7, target: [new_cases, new_deaths, in_hospital, in_intensive_care],
     past_dynamic_columns: [new_tests]}
  - {<<: *wider, task_name: aus_prescriptions_1m, dataset_path: aus_prescriptions_1m.parquet,
     horizon: 12, num_windows: 3, seasonality: 12, static_columns: [atc2, concession, type]}
  - {<<: *wider, task_name: gvar_2019_1q, dataset_path: gvar_2019_1q.parquet,
     horizon: 8, num_windows: 5, seasonality: 4, target: ["y", Dp, eq, ep, r, lr],
     past_dynamic_columns: [poil, pmat, pmetal]}
  - {<<: *wider, task_name: co2_by_nation_1y, dataset_path: co2_by_nation_1y.parquet,
     horizon: 5, num_windows: 3, seasonality: 1}
  - {<<: *wider, task_name: valencia_air_1h, dataset_path: valencia_air_1h.parquet,
     horizon: 24, num_windows: 20, seasonality: 24, target: [no2, o3, pm10, pm25], past_dynamic_columns: [wind_speed]}
  - {<<: *wider, task_name: us_weather_1d, dataset_path: us_weather_1d.parquet,
     horizon: 28, num_windows: 12, seasonality: 1, target: [temp_max, temp_min, precipitation, wind]}
