//! Just enough SVG for the plots. Each carries its own style, so it can stand alone.

use std::fmt::Display;

use crate::engine::span;

pub(super) const WIDTH: f64 = 720.0;

/// Mid-tones, which show on white and on black alike.
const COLOURS: [&str; 10] = [
    "#2f7ed8", "#e8833a", "#2ca36b", "#d6455d", "#9467d6", "#a87555", "#dd6fb7", "#b0a22b",
    "#21aebf", "#8a8f98",
];

const STYLE: &str = "\
.plot{font:12px system-ui,sans-serif}.plot .paper{fill:#fff}.plot text{fill:#24292f}\
.plot .grid{stroke:#8884}.plot .limit{stroke:#888;stroke-dasharray:4 3;fill:none}\
@media(prefers-color-scheme:dark){.plot .paper{fill:#121212}.plot text{fill:#e2e5e9}}";

pub(super) struct Svg(String);

impl Svg {
    pub(super) fn new(title: &str, height: f64) -> Self {
        Self(format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"plot\" role=\"img\" \
             width=\"{WIDTH}\" height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\">\n\
             <title>{}</title>\n<style>{STYLE}</style>\n\
             <rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n",
            escape(title)
        ))
    }

    /// `anchor` is `start`, `middle` or `end`.
    pub(super) fn text(&mut self, (x, y): (f64, f64), anchor: &str, text: impl Display) {
        let text = escape(&text.to_string());
        self.0 += &format!(
            "<text x=\"{x:.1}\" y=\"{y:.1}\" dy=\".35em\" text-anchor=\"{anchor}\">{text}</text>\n"
        );
    }

    pub(super) fn bar(&mut self, (x, y): (f64, f64), (width, height): (f64, f64), series: usize) {
        self.0 += &format!(
            "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" \
             fill=\"{}\"/>\n",
            colour(series)
        );
    }

    pub(super) fn path(&mut self, points: impl IntoIterator<Item = (f64, f64)>, pen: Pen) {
        let points: Vec<_> = points.into_iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
        let look = match pen {
            Pen::Grid => "class=\"grid\"".into(),
            Pen::Limit => "class=\"limit\"".into(),
            Pen::Line(series) => {
                format!("fill=\"none\" stroke=\"{}\" stroke-width=\"1.8\"", colour(series))
            }
            Pen::Area(series) => format!("fill=\"{}\" fill-opacity=\".8\"", colour(series)),
        };
        self.0 += &format!("<polyline points=\"{}\" {look}/>\n", points.join(" "));
    }

    pub(super) fn finish(self) -> String {
        self.0 + "</svg>\n"
    }
}

#[derive(Clone, Copy)]
pub(super) enum Pen {
    Grid,
    Limit,
    Line(usize),
    Area(usize),
}

fn colour(series: usize) -> &'static str {
    COLOURS[series % COLOURS.len()]
}

pub(super) fn duration(seconds: f64) -> String {
    span(seconds).rounded().to_string()
}

/// XML has no way to write a control character, so those are dropped.
pub(super) fn escape(text: &str) -> String {
    let text: String = text.chars().filter(|c| !c.is_control()).collect();
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
