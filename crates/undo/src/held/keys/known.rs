//! The keys that a run may set for the host. Tools and their extensions have too many that name a program to list those.

use pinfold_policy::places::Settings;

use super::dialect::{Dialect, Shape};
use super::syntax::Syntax;

pub fn dialect(settings: Settings) -> &'static Dialect {
    match settings {
        Settings::Aider => &AIDER,
        Settings::Claude => &CLAUDE,
        Settings::Codex => &CODEX,
        Settings::DevContainer => &DEV_CONTAINER,
        Settings::Gemini => &GEMINI,
        Settings::Launchers => &LAUNCHERS,
        Settings::Mise => &MISE,
        Settings::OpenCode => &OPENCODE,
        Settings::Pinfold => &PINFOLD,
        Settings::VsCode => &VS_CODE,
        Settings::Zed => &ZED,
    }
}

const fn plain(syntax: Syntax, keys: &'static [(Shape, &'static str)]) -> Dialect {
    Dialect { syntax, has_dotted_keys: false, language_block: None, keys }
}

const VS_CODE: Dialect = Dialect {
    syntax: Syntax::Jsonc,
    has_dotted_keys: true,
    language_block: Some("[*]"),
    keys: &[
        (Shape::Schema, "$schema"),
        (
            Shape::Any,
            "editor.{tabSize,indentSize,insertSpaces,detectIndentation,rulers,wordWrap,wordWrapColumn,wrappingIndent}
             editor.{formatOnSave,formatOnSaveMode,formatOnPaste,formatOnType,trimAutoWhitespace,autoIndent,linkedEditing}
             editor.{fontSize,fontFamily,fontWeight,fontLigatures,lineHeight,lineNumbers,cursorStyle,cursorBlinking}
             editor.{renderWhitespace,renderLineHighlight,folding,foldingStrategy,codeLens,scrollBeyondLastLine,smoothScrolling}
             editor.{tabCompletion,snippetSuggestions,suggestSelection,wordBasedSuggestions,wordSeparators,acceptSuggestionOnEnter}
             editor.{autoClosingBrackets,autoClosingQuotes,matchBrackets,colorDecorators,quickSuggestionsDelay}
             editor.{codeActionsOnSave,quickSuggestions,suggest,inlineSuggest,inlayHints,minimap,guides,stickyScroll,hover}.**
             editor.{bracketPairColorization,semanticHighlighting,tokenColorCustomizations,semanticTokenColorCustomizations}.**
             diffEditor.{ignoreTrimWhitespace,renderSideBySide,wordWrap} breadcrumbs.enabled notebook.{formatOnSave,codeActionsOnSave}.**
             files.{eol,encoding,autoGuessEncoding,autoSave,autoSaveDelay,insertFinalNewline,trimFinalNewlines,trimTrailingWhitespace}
             files.{exclude,watcherExclude,associations,readonlyInclude}.** search.exclude.** search.{useIgnoreFiles,followSymlinks}
             explorer.{compactFolders,sortOrder,excludeGitIgnore,autoReveal} explorer.fileNesting.**
             workbench.{colorTheme,iconTheme,productIconTheme,tree.indent,editor.labelFormat,editor.enablePreview}
             workbench.{colorCustomizations,editor.customLabels}.** window.{title,zoomLevel} peacock.{color,remoteColor}
             terminal.integrated.{fontSize,fontFamily,scrollback,cursorStyle} git.{ignoreLimitWarning,inputValidation}
             git.{inputValidationLength,inputValidationSubjectLength} emmet.{includeLanguages,triggerExpansionOnTab}.**
             cSpell.{words,userWords,ignoreWords,flagWords,ignorePaths,language,enabled,enableFiletypes} cSpell.enabledFileTypes.**
             {css,scss,less}.validate {css,scss,less}.lint.* {html,json,yaml,css}.format.* {json,yaml}.validate.** markdown.validate.enabled
             {javascript,typescript,js/ts}.{format,preferences,suggest,inlayHints,updateImportsOnFileMove,validate}.**
             prettier.{enable,semi,singleQuote,jsxSingleQuote,tabWidth,useTabs,printWidth,trailingComma,bracketSpacing}
             prettier.{arrowParens,endOfLine,proseWrap,requireConfig} eslint.{validate,run,format.enable,useFlatConfig}
             python.analysis.{typeCheckingMode,autoImportCompletions,diagnosticMode,exclude,extraPaths}
             python.analysis.{inlayHints,diagnosticSeverityOverrides}.**
             ruff.{lineLength,organizeImports,fixAll} go.{useLanguageServer,lintOnSave,vetOnSave} go.inlayHints.*
             rust-analyzer.{checkOnSave,cargo.allFeatures,cargo.allTargets} rust-analyzer.{inlayHints,imports,lens}.**
             tailwindCSS.{classAttributes,classFunctions,includeLanguages}.**",
        ),
        (Shape::Name, "editor.defaultFormatter"),
        (Shape::OneOf("check clippy"), "rust-analyzer.{check,checkOnSave}.command"),
    ],
};

const ZED: Dialect = Dialect {
    syntax: Syntax::Jsonc,
    has_dotted_keys: false,
    language_block: Some("languages.*"),
    keys: &[
        (Shape::Schema, "$schema"),
        (
            Shape::Any,
            "tab_size hard_tabs soft_wrap preferred_line_length wrap_guides show_wrap_guides show_whitespaces line_ending
             ensure_final_newline_on_save remove_trailing_whitespace_on_save use_autoclose buffer_font_size
             file_scan_exclusions file_scan_inclusions {file_types,inlay_hints,indent_guides,code_actions_on_format,theme}.**",
        ),
        (Shape::OneOf("on off"), "format_on_save"),
        (Shape::OneOf("auto language_server prettier"), "formatter"),
    ],
};

const LAUNCHERS: Dialect = plain(
    Syntax::Jsonc,
    &[
        (Shape::Schema, "$schema"),
        (Shape::Name, "version"),
        (Shape::Empty, "compounds configurations inputs mcpServers servers tasks"),
    ],
);

const DEV_CONTAINER: Dialect = plain(
    Syntax::Jsonc,
    &[(Shape::Schema, "$schema"), (Shape::Label, "name portsAttributes.*.label")],
);

const MISE: Dialect = plain(
    Syntax::Toml,
    &[(Shape::Version, "min_version tools.*"), (Shape::Empty, "env settings tasks")],
);

const PINFOLD: Dialect = plain(Syntax::Yaml, &[]);

const AIDER: Dialect = plain(
    Syntax::Yaml,
    &[
        (Shape::Name, "model weak-model editor-model edit-format code-theme reasoning-effort"),
        (Shape::Flag, "dark-mode light-mode pretty stream show-diffs cache-prompts vim"),
        (Shape::Count, "map-tokens max-chat-history-tokens"),
    ],
);

// An agent may drop a whole file, with its restrictions, over one value of the wrong type. So these shapes are exact.

const CLAUDE: Dialect = plain(
    Syntax::Json,
    &[
        (Shape::OneOf("https://json.schemastore.org/claude-code-settings.json"), "$schema"),
        (Shape::Name, "model outputStyle language"),
        (Shape::OneOf("low medium high"), "effortLevel"),
        (
            Shape::Flag,
            "alwaysThinkingEnabled includeCoAuthoredBy spinnerTipsEnabled showTurnDuration prefersReducedMotion",
        ),
        (Shape::Label, "attribution.{commit,pr}"),
        (Shape::EmptyTable, "env hooks"),
    ],
);

const CODEX: Dialect = plain(
    Syntax::Toml,
    &[
        (Shape::Name, "model review_model"),
        (Shape::OneOf("minimal low medium high xhigh"), "model_reasoning_effort model_verbosity"),
        (Shape::OneOf("auto concise detailed none"), "model_reasoning_summary"),
        (Shape::OneOf("none friendly pragmatic"), "personality"),
        (Shape::Flag, "hide_agent_reasoning"),
        (Shape::Count, "model_context_window model_auto_compact_token_limit project_doc_max_bytes"),
    ],
);

const GEMINI: Dialect = plain(
    Syntax::Jsonc,
    &[
        (Shape::Schema, "$schema"),
        (Shape::Name, "model.name"),
        (
            Shape::Flag,
            "general.vimMode ui.{hideBanner,hideTips,hideFooter,showLineNumbers,showCitations}",
        ),
        (Shape::Count, "model.maxSessionTurns"),
        (Shape::EmptyTable, "mcpServers"),
    ],
);

const OPENCODE: Dialect = plain(
    Syntax::Jsonc,
    &[(Shape::Schema, "$schema"), (Shape::Name, "model small_model theme username")],
);
