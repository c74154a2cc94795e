//! The INI files of the cloud tools.

#[derive(Clone, Default)]
pub(super) struct Section {
    pub name: String,
    /// A value may go on in indented lines.
    pub settings: Vec<(String, String)>,
}

impl Section {
    pub fn get(&self, key: &str) -> Option<&str> {
        let found = self.settings.iter().rfind(|(known, _)| known == key);
        found.map(|(_, value)| value.as_str()).filter(|value| !value.is_empty())
    }

    /// The section under another heading, with only the settings that `keeps` accepts.
    pub fn text(&self, heading: &str, keeps: impl Fn(&str) -> bool) -> String {
        let mut text = format!("[{heading}]\n");
        for (key, value) in
            self.settings.iter().filter(|(key, it)| keeps(key) && super::is_plain(it))
        {
            text.extend([key, " = ", value, "\n"]);
        }
        text
    }
}

pub(super) fn parse(text: &str) -> Result<Vec<Section>, String> {
    let mut sections: Vec<Section> = Vec::new();
    let mut key_indent = usize::MAX;
    for (line, number) in text.lines().zip(1..) {
        let content = line.trim();
        let indent = line.len() - line.trim_start().len();
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        if indent > key_indent
            && let Some((_, value)) = sections.last_mut().and_then(|it| it.settings.last_mut())
        {
            value.extend(["\n  ", content]);
        } else if let Some((name, _)) = content.strip_prefix('[').and_then(|it| it.rsplit_once(']'))
        {
            sections.push(Section { name: name.trim().into(), settings: Vec::new() });
            key_indent = usize::MAX;
        } else if let Some((section, (key, value))) =
            sections.last_mut().zip(content.split_once(['=', ':']))
        {
            section.settings.push((key.trim().to_ascii_lowercase(), value.trim().into()));
            key_indent = indent;
        } else {
            return Err(format!("line {number} is neither a section nor a setting in one"));
        }
    }
    Ok(sections)
}
