//! Routes for per-procedure run statistics.

use std::collections::BTreeMap;

use axum::extract::State;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use tramline_runtime::{NO_PROCEDURE, ProcedureStats, RunStats, StepStats};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    ApiError, ApiRouter, AppState, Principal, SharedAppState,
    extract::{ApiResult, Json, Path, Query},
};

const DEFAULT_DAY_COUNT: usize = 30;
const MAX_DAY_COUNT: usize = 366;

pub fn build_routes() -> ApiRouter {
    ApiRouter::new().routes(routes!(get_stats)).routes(routes!(get_procedure_stats))
}

#[derive(Deserialize, IntoParams)]
struct StatsQuery {
    /// The number of days to cover, including today. The default is 30 and the maximum is 366.
    days: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct DailyStats {
    day: Date,
    counts: RunStats,
}

#[derive(Serialize, ToSchema)]
struct ProcedureStatsRow {
    name: String,
    counts: RunStats,
}

#[derive(Serialize, ToSchema)]
struct StatsResponse {
    /// Includes turns that involved no procedure.
    total: RunStats,
    days: Vec<DailyStats>,
    /// Procedures with a non-zero count, ordered by runs started, descending.
    procedures: Vec<ProcedureStatsRow>,
}

#[derive(Serialize, ToSchema)]
struct StepStatsRow {
    step: u32,
    counts: StepStats,
}

#[derive(Serialize, ToSchema)]
struct ProcedureStatsResponse {
    total: RunStats,
    days: Vec<DailyStats>,
    /// Ordered by step number and aggregated over all versions.
    steps: Vec<StepStatsRow>,
}

#[derive(Default)]
struct StatsTotals {
    total: ProcedureStats,
    days: Vec<DailyStats>,
    procedures: BTreeMap<String, RunStats>,
}

impl StatsQuery {
    async fn compute_totals(&self, app: &AppState, procedure_filter: Option<&str>) -> Result<StatsTotals, ApiError> {
        let mut totals = StatsTotals::default();
        let day_count = self.days.unwrap_or(DEFAULT_DAY_COUNT).clamp(1, MAX_DAY_COUNT);
        for (day, stats_by_procedure) in app.runtime.stats().load_daily_stats(day_count).await? {
            let mut counts = RunStats::default();
            for (name, stats) in stats_by_procedure {
                if procedure_filter.is_some_and(|procedure_filter| procedure_filter != name) {
                    continue;
                }
                counts.add(&stats.counts);
                totals.total.add(&stats);
                totals.procedures.entry(name).or_default().add(&stats.counts);
            }
            totals.days.push(DailyStats { day, counts });
        }
        Ok(totals)
    }
}

/// Get run statistics for every procedure.
#[utoipa::path(get, operation_id = "read_insight", path = "/v1/insight", tag = "insight", params(StatsQuery),
    responses((status = OK, body = StatsResponse)))]
async fn get_stats(
    State(app): SharedAppState,
    _: Principal,
    Query(query): Query<StatsQuery>,
) -> ApiResult<StatsResponse> {
    let StatsTotals { total, days, procedures } = query.compute_totals(&app, None).await?;
    let active_procedures =
        procedures.into_iter().filter(|(name, counts)| name != NO_PROCEDURE && *counts != RunStats::default());
    let mut procedures: Vec<_> = active_procedures.map(|(name, counts)| ProcedureStatsRow { name, counts }).collect();
    procedures.sort_by_key(|procedure| std::cmp::Reverse(procedure.counts.started));
    Ok(Json(StatsResponse { total: total.counts, days, procedures }))
}

/// Get run statistics for one procedure, including the steps at which runs dropped off.
#[utoipa::path(get, operation_id = "read_procedure_insight", path = "/v1/insight/{name}", tag = "insight",
    params(StatsQuery), responses((status = OK, body = ProcedureStatsResponse)))]
async fn get_procedure_stats(
    State(app): SharedAppState,
    _: Principal,
    Path(name): Path<String>,
    Query(query): Query<StatsQuery>,
) -> ApiResult<ProcedureStatsResponse> {
    let StatsTotals { total, days, .. } = query.compute_totals(&app, Some(&name)).await?;
    let steps = total.steps.into_iter().map(|(step, counts)| StepStatsRow { step, counts }).collect();
    Ok(Json(ProcedureStatsResponse { total: total.counts, days, steps }))
}
