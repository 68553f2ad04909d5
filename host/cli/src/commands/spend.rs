use aloft::engine::{Charge, ChargeKind, ClusterCost, Result, Spend};
use aloft_library::limits::{self, Standing};
use aloft_library::team::Whose;
use aloft_views::UserSpend;

use crate::output::{dollars, or_dash, table, table_with_users, user_column, when};
use crate::{Code, Context, limit_words, spending};

pub async fn run(context: &Context) -> Result<Code> {
    let aloft = context.open_leniently()?;
    let spend = aloft.spend().await?;
    let this_month = aloft.engine.costs_this_month()?;
    let standing =
        limits::standing(&aloft.engine, &aloft.status_of(Whose::Everyones, &[])?).await?;
    let view = aloft_views::Spend::new(&spend, &this_month, standing.budget.as_ref());
    context.report(&view, || {
        render(&spend, &this_month, &view.users, &standing)
    });
    Ok(0)
}

fn render(
    spend: &Spend,
    this_month: &[ClusterCost],
    users: &[UserSpend],
    standing: &Standing,
) -> String {
    let mut lines = Vec::new();
    if !spend.charges.is_empty() {
        lines.push(table_with_users(
            ["KIND", "NAME", "CLOUD", "MACHINES", "$/HOUR"],
            spend.charges.iter().map(row),
            user_column(spend.charges.iter().map(|it| &it.user)),
        ));
    }
    let total_of = |UserSpend {
                        user, hourly_price, ..
                    }: &UserSpend| {
        let costs = this_month.iter().filter(|cost| cost.user == *user);
        [
            or_dash(user.as_ref()),
            dollars(Some(*hourly_price)),
            spending::cost(costs),
        ]
    };
    if !users.is_empty() {
        let totals = table(["USER", "$/HOUR", "THIS MONTH"], users.iter().map(total_of));
        lines.push(format!("{}{totals}\n", when(!lines.is_empty(), "\n")));
    }
    lines.extend(spending::notes(&spend.charges));
    lines.extend(spending::summary(spend));
    lines.push(format!(
        "This month: ${}, without traffic or most disks.",
        spending::cost(this_month)
    ));
    lines.extend(limit_words::of_month(standing));
    lines.join("\n")
}

fn row(charge: &Charge) -> [String; 5] {
    let machine = charge.accelerator.as_ref().unwrap_or(&charge.instance_type);
    let off = match charge.off_nodes {
        0 => String::new(),
        all if all == charge.num_nodes => ", off".into(),
        some => format!(", {some} off"),
    };
    [
        charge.kind.name().into(),
        charge.name.clone(),
        charge.cloud.clone(),
        match charge.kind {
            ChargeKind::Volume => machine.clone(),
            _ => format!("{} x {machine}{off}", charge.num_nodes),
        },
        spending::price(charge.hourly_price),
    ]
}
