package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
)

var (
	repository = os.DirFS("..")

	goBlock     = regexp.MustCompile("(?s)```go\n(.*?)```")
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^a-z0-9 -]`)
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
