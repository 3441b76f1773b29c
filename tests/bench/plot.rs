//! The book's plot of CPU against players.

use plotters::prelude::*;

const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(86, 180, 233),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(110, 110, 110),
];

pub struct Series {
    pub name: &'static str,
    /// Players, and percent of a core.
    pub points: Vec<(f64, f64)>,
}

pub fn cpu_against_players(all: &[Series]) -> anyhow::Result<String> {
    let mut svg = String::new();
    let canvas = SVGBackend::with_string(&mut svg, (760, 440)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let most = all
        .iter()
        .flat_map(|it| &it.points)
        .fold((0.0, 100.0), |most: (f64, f64), it| (most.0.max(it.0), most.1.max(it.1)));
    let mut chart = ChartBuilder::on(&canvas);
    chart.margin(16).x_label_area_size(44).y_label_area_size(56);
    // The room on the right is the legend's.
    let mut chart = chart.build_cartesian_2d(0.0..most.0 * 1.6, 0.0..most.1 * 1.02)?;
    let (whole, font) = (|value: &f64| format!("{value:.0}"), ("sans-serif", 17));
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("Players").y_desc("Percent of one core").label_style(font).max_light_lines(0);
    mesh.x_label_formatter(&whole)
        .y_label_formatter(&whole)
        .bold_line_style(BLACK.mix(0.1))
        .draw()?;
    for (series, colour) in all.iter().zip(COLOURS) {
        let line =
            LineSeries::new(series.points.clone(), colour.filled().stroke_width(2)).point_size(3);
        let key = move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(3));
        chart.draw_series(line)?.label(series.name).legend(key);
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperRight)
        .label_font(font)
        .background_style(WHITE)
        .draw()?;
    canvas.present()?;
    drop((chart, canvas));
    Ok(svg)
}
