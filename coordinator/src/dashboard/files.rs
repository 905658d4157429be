//! The files under `static/`, built into the binary.

macro_rules! embed {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("static/", $path)))),*] };
}

const FILES: &[(&str, &str)] = embed![
    "css/cluster.css",
    "css/controls.css",
    "css/frame.css",
    "css/job.css",
    "css/jobs.css",
    "css/logs.css",
    "css/map.css",
    "css/parts.css",
    "css/tenants.css",
    "css/theme.css",
    "css/time-bar.css",
    "css/timeline.css",
    "godwit.svg",
    "index.html",
    "js/api.js",
    "js/cluster/arrows.js",
    "js/cluster/map.js",
    "js/cluster/node.js",
    "js/cluster/page.js",
    "js/cluster/queue.js",
    "js/cluster/shares.js",
    "js/dom.js",
    "js/format.js",
    "js/job/attempts.js",
    "js/job/checkpoints.js",
    "js/job/controls.js",
    "js/job/lines.js",
    "js/job/logs.js",
    "js/job/page.js",
    "js/job/receipt.js",
    "js/job/timeline.js",
    "js/jobs.js",
    "js/main.js",
    "js/masthead.js",
    "js/parts.js",
    "js/polling.js",
    "js/route.js",
    "js/saved.js",
    "js/sign-in.js",
    "js/tenants.js",
    "js/time-bar.js",
];

/// The media type and the text of the file at this path.
pub(super) fn find(path: &str) -> Option<(&'static str, &'static str)> {
    let (_, text) = FILES.iter().find(|(known, _)| *known == path)?;
    let media_type = match path.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => return None,
    };
    Some((media_type, text))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    #[test]
    fn every_static_file_is_served() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/dashboard/static");
        let (mut unvisited, mut files) = (vec![root.clone()], 0);
        while let Some(path) = unvisited.pop() {
            if let Ok(entries) = path.read_dir() {
                unvisited.extend(entries.map(|entry| entry.unwrap().path()));
            } else {
                let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
                assert!(super::find(name).is_some(), "add {name} to FILES");
                files += 1;
            }
        }
        assert_eq!(files, super::FILES.len());
    }
}
