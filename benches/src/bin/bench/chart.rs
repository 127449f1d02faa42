//! The results as an SVG chart: a panel of bars for each workload, each on its own linear scale.

use crate::measure::Outcome;
use crate::table::whole;

const COLUMNS: usize = 3;
const PANEL_WIDTH: usize = 320;
const LABEL_WIDTH: usize = 130;
const LONGEST_BAR: f64 = 125.0;
const LINE: usize = 17;
const MARGIN: usize = 12;

pub fn draw(outcomes: &[Outcome]) -> String {
    let mut panels = String::new();
    let mut top = 3 * LINE;
    for band in outcomes.chunks(COLUMNS) {
        for (column, outcome) in band.iter().enumerate() {
            let left = MARGIN + column * PANEL_WIDTH;
            panels += &format!(
                "<g transform='translate({left} {top})'>\n{}</g>\n",
                panel(outcome)
            );
        }
        top += LINE
            * (2 + band
                .iter()
                .map(|outcome| outcome.rows.len())
                .max()
                .unwrap_or(0));
    }
    let width = 2 * MARGIN + COLUMNS * PANEL_WIDTH;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {top}' font-family='sans-serif' font-size='11'>
<rect width='{width}' height='{top}' fill='white'/>
<text x='{MARGIN}' y='22' font-size='14'>Lock cycles a second. Longer is better, and each panel has its own scale.</text>
{panels}</svg>
"
    )
}

fn panel(outcome: &Outcome) -> String {
    let fastest = outcome.rows.iter().map(|row| row.rate).fold(1.0, f64::max);
    let mut panel = format!(
        "<text font-weight='bold' font-size='12'>{}</text>\n",
        outcome.workload.name
    );
    for (index, row) in outcome.rows.iter().enumerate() {
        let (y, length) = (LINE * (index + 1), LONGEST_BAR * row.rate / fastest);
        let colour = if row.contender.is_ours() {
            "#1f6feb"
        } else {
            "#9aa4af"
        };
        panel += &format!(
            "<text y='{y}'>{}</text>\
             <rect x='{LABEL_WIDTH}' y='{}' width='{length:.1}' height='12' fill='{colour}'/>\
             <text x='{:.1}' y='{y}'>{}</text>\n",
            row.contender,
            y - 10,
            LABEL_WIDTH as f64 + length + 4.0,
            whole(row.rate),
        );
    }
    panel
}
