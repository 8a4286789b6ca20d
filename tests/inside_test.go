package tests

const insideVariable = "GRESGEN_TEST_INSIDE"

func inside([]string) int { return 0 }
