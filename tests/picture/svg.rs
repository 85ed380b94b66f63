//! Turns terminal screens into an SVG picture, which is animated if there are several.

use vt100::{Cell, Color, Screen};

// These sizes are in pixels.
const CELL_WIDTH: usize = 9;
const CELL_HEIGHT: usize = 18;
/// The distance from the top of a cell to the baseline of its text.
const BASELINE: usize = 14;
const MARGIN: usize = 12;

/// The colors of a terminal.
pub struct Theme {
    pub name: &'static str,
    background: &'static str,
    foreground: &'static str,
    /// The eight ANSI colors, from black to white.
    palette: [&'static str; 8],
}

pub const DARK: Theme = Theme {
    name: "dark",
    background: "#14161b",
    foreground: "#d7dae0",
    palette: [
        "#14161b", "#f47067", "#6bc46d", "#daaa3f", "#6cb6ff", "#dcbdfb", "#56d4dd", "#d7dae0",
    ],
};
pub const LIGHT: Theme = Theme {
    name: "light",
    background: "#ffffff",
    foreground: "#24292f",
    palette: [
        "#24292f", "#cf222e", "#116329", "#9a6700", "#0969da", "#8250df", "#1b7c83", "#eeeeee",
    ],
};

/// A screen, and for how many seconds it is shown.
pub struct Frame {
    pub screen: Screen,
    pub seconds: f64,
}

/// Returns an SVG document that shows `frames` in a loop. Without animation, it shows the first.
pub fn render(frames: &[Frame], theme: &Theme) -> String {
    let total: f64 = frames.iter().map(|frame| frame.seconds).sum();
    let mut start = 0.0;
    let mut groups = String::new();
    for (index, frame) in frames.iter().enumerate() {
        let (from, to) = (start / total, (start + frame.seconds) / total);
        start += frame.seconds;
        let visibility = if index == 0 { "visible" } else { "hidden" };
        groups += &format!(
            "<g visibility='{visibility}'><animate attributeName='visibility' dur='{total}s' \
             values='hidden;visible;hidden' keyTimes='0;{from:.4};{to:.4}' calcMode='discrete' \
             repeatCount='indefinite'/>\n{}</g>\n",
            screen_to_svg(&frame.screen, theme)
        );
    }
    let (rows, columns) = frames[0].screen.size();
    let width = usize::from(u16::from(columns)) * CELL_WIDTH + 2 * MARGIN;
    let height = usize::from(u16::from(rows)) * CELL_HEIGHT + 2 * MARGIN;
    let Theme { background, foreground, .. } = theme;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='-{MARGIN} -{MARGIN} {width} {height}' \
         width='{width}' font-family='DejaVu Sans Mono,Menlo,Consolas,monospace' font-size='15' \
         fill='{foreground}' xml:space='preserve'>\n\
         <rect x='-{MARGIN}' y='-{MARGIN}' width='{width}' height='{height}' rx='8' \
         fill='{background}'/>\n{groups}</svg>\n"
    )
}

fn screen_to_svg(screen: &Screen, theme: &Theme) -> String {
    let style_of = |cell: &Cell| (cell.fgcolor(), cell.inverse(), cell.bold(), cell.dim());
    let (rows, columns) = screen.size();
    let mut elements = String::new();
    for row in 0..rows.into() {
        let cells: Vec<_> =
            (0..columns.into()).filter_map(|column| screen.cell(row, column)).collect();
        let mut x = 0;
        for run in cells.chunk_by(|a, b| style_of(a) == style_of(b)) {
            elements += &run_to_svg(run, x, usize::from(row) * CELL_HEIGHT, theme);
            x += run.len() * CELL_WIDTH;
        }
        elements.push('\n');
    }
    elements
}

/// Returns the SVG elements for cells of one style, whose top left corner is at `x` and `y`.
fn run_to_svg(cells: &[&Cell], x: usize, y: usize, theme: &Theme) -> String {
    let style = cells[0];
    let color = match style.fgcolor() {
        Color::Idx(index) => theme.palette[usize::from(index % 8)],
        Color::Default | Color::Rgb(..) => theme.foreground,
    };
    let mut elements = String::new();
    let mut attributes = String::new();
    if style.inverse() {
        let width = cells.len() * CELL_WIDTH;
        elements += &format!(
            "<rect x='{x}' y='{y}' width='{width}' height='{CELL_HEIGHT}' fill='{color}' \
             shape-rendering='crispEdges'/>"
        );
        attributes += &format!(" fill='{}'", theme.background);
    } else if color != theme.foreground {
        attributes += &format!(" fill='{color}'");
    }
    if style.bold() {
        attributes += " font-weight='bold'";
    }
    if style.dim() {
        attributes += " opacity='.6'";
    }
    let text: String =
        cells.iter().map(|cell| if cell.has_contents() { cell.contents() } else { " " }).collect();
    let text = text.trim_end();
    if !text.is_empty() {
        // The length is fixed, because character widths depend on the viewer's font.
        let length = text.chars().count() * CELL_WIDTH;
        let text = text.replace('&', "&amp;").replace('<', "&lt;");
        let y = y + BASELINE;
        elements +=
            &format!("<text x='{x}' y='{y}' textLength='{length}'{attributes}>{text}</text>");
    }
    elements
}
