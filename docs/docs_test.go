package docs_test

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/setting"
)

var (
	repository = os.DirFS("..")

	goBlock     = regexp.MustCompile("(?s)```go\n(.*?)```")
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^a-z0-9 -]`)
	mention     = regexp.MustCompile(`\bdocs/[a-z/-]+\.md`)
	firstCell   = regexp.MustCompile("(?m)^\\| (`[^|]*)\\|")
	quoted      = regexp.MustCompile("`([^`]+)`")
	formatVerb  = regexp.MustCompile(`%[dsvwq]`)
	optionName  = regexp.MustCompile(`\b(sdk\w+\.)?(With(?:out)?[A-Z]\w+)`)
	optionFunc  = regexp.MustCompile(`(?m)^func (With\w+)\(`)
)

// files returns the content of each file in the repository with that suffix.
func files(t *testing.T, suffix string) map[string]string {
	found := map[string]string{}
	check.NoError(t, fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		// In a worktree .git is a file, where SkipDir would skip all its siblings.
		if (name == ".git" || path.Base(name) == "node_modules") && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, suffix) {
			return err
		}
		content, err := fs.ReadFile(repository, name)
		found[name] = strings.ReplaceAll(string(content), "\r\n", "\n")
		return err
	}))
	if len(found) == 0 {
		t.Fatalf("no %s files", suffix)
	}
	return found
}

func oneLine(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestEveryGoBlockIsCompiled(t *testing.T) {
	var compiled strings.Builder
	for _, code := range files(t, ".go") {
		compiled.WriteString(oneLine(code))
	}
	for name, page := range files(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(compiled.String(), oneLine(block[1])) {
				t.Errorf("%s has code that is in no Go file:\n%s", name, block[1])
			}
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for name, page := range pages {
		for _, l := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(page, ""), -1) {
			target, anchor := path.Join(path.Dir(name), l[1]), l[2]
			if l[1] == "" {
				target = name
			}
			found := anchor == ""
			for _, h := range heading.FindAllStringSubmatch(pages[target], -1) {
				found = found || anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
			}
			if _, err := fs.Stat(repository, target); err != nil || !found {
				t.Errorf("%s: %s leads nowhere", name, l[0])
			}
		}
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	pages := files(t, ".md")
	for name := range pages {
		if strings.HasPrefix(name, "docs/") && !strings.Contains(pages["README.md"], "("+name+")") {
			t.Errorf("the README has no link to %s", name)
		}
	}
}

func TestEveryPageThatCodeMentionsExists(t *testing.T) {
	for _, suffix := range []string{".go", ".ci/compat"} {
		for name, code := range files(t, suffix) {
			for _, page := range mention.FindAllString(code, -1) {
				if _, err := fs.Stat(repository, page); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
		}
	}
}

// limitCall matches a call that makes one message of an option's name and a text.
var limitCall = regexp.MustCompile(`setting\.Limit\("(\w+)", [^"]*"([^"]*)"\)`)

// messages returns the string literals of the library and the command, with an
// ellipsis for each formatting verb.
func messages(t *testing.T) (found []string) {
	for name, code := range files(t, ".go") {
		top, _, _ := strings.Cut(name, "/")
		if strings.HasSuffix(name, "_test.go") || slices.Contains([]string{"benchmarks", "examples", "integration"}, top) {
			continue
		}
		for _, call := range limitCall.FindAllStringSubmatch(code, -1) {
			found = append(found, setting.Limit(call[1], call[2]).Error())
		}
		var s scanner.Scanner
		s.Init(token.NewFileSet().AddFile(name, -1, len(code)), []byte(code), nil, 0)
		for _, kind, literal := s.Scan(); kind != token.EOF; _, kind, literal = s.Scan() {
			if kind == token.STRING {
				text, err := strconv.Unquote(literal)
				check.NoError(t, err)
				found = append(found, formatVerb.ReplaceAllString(text, "…"))
			}
		}
	}
	return found
}

func TestEveryQuotedMessageIsInTheSource(t *testing.T) {
	source := messages(t)
	rows := firstCell.FindAllStringSubmatch(files(t, ".md")["docs/guides/troubleshooting.md"], -1)
	if len(rows) == 0 {
		t.Fatal("the guide quotes no messages")
	}
	for _, row := range rows {
		for _, message := range quoted.FindAllStringSubmatch(row[1], -1) {
			// An ellipsis may also stand for several verbs in a row.
			pattern := regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(message[1]), "…", "…(?: …)*"))
			if !slices.ContainsFunc(source, pattern.MatchString) {
				t.Errorf("no message in the source has %q", message[1])
			}
		}
	}
}

func TestEveryNamedOptionIsInTheCode(t *testing.T) {
	known := map[string]bool{}
	for _, code := range files(t, ".go") {
		for _, option := range optionName.FindAllStringSubmatch(code, -1) {
			known[option[2]] = true
		}
	}
	for name, page := range files(t, ".md") {
		for _, option := range optionName.FindAllStringSubmatch(page, -1) {
			if isSDKs := option[1] != ""; !isSDKs && !known[option[2]] {
				t.Errorf("%s names %s, which no Go file has", name, option[2])
			}
		}
	}
}

func TestTheReferenceHasEveryExporterOption(t *testing.T) {
	reference := files(t, ".md")["docs/reference/options.md"]
	for name, code := range files(t, ".go") {
		if dir := path.Dir(name); strings.HasSuffix(name, "_test.go") || dir != "transport/otlp" && dir != "transport/otlp/otlpgrpc" {
			continue
		}
		for _, option := range optionFunc.FindAllStringSubmatch(code, -1) {
			if !regexp.MustCompile(`\b` + option[1] + `\b`).MatchString(reference) {
				t.Errorf("the reference lacks %s, of %s", option[1], name)
			}
		}
	}
}
