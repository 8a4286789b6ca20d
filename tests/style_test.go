package tests

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// An assignment in the head of an if or switch is easy to miss, because it looks like part of the condition.
func TestHeadsAssignNothing(t *testing.T) {
	files := token.NewFileSet()
	checked := 0
	err := filepath.WalkDir(repo, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", "build", "vendor"}, entry.Name()) {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		checked++
		for node := range ast.Preorder(file) {
			var head ast.Stmt
			switch s := node.(type) {
			case *ast.IfStmt:
				head = s.Init
			case *ast.SwitchStmt:
				head = s.Init
			}
			if assignment, ok := head.(*ast.AssignStmt); head != nil && (!ok || assignment.Tok != token.DEFINE) {
				t.Errorf("%s: move this to a line of its own", files.Position(head.Pos()))
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatal(err, checked)
	}
}
