package conftext

// Origin remembers how a file was read into a T. The public types of slurmconf embed it. Its method is not exported,
// so gresgen can read them again from memory, and their API stays as it is.
type Origin[T any] struct {
	read func(substitutes map[string]string) (T, error)
}

// NewOrigin takes the function that reads the file, with [Source.Substitutes].
func NewOrigin[T any](read func(substitutes map[string]string) (T, error)) Origin[T] {
	return Origin[T]{read}
}

func (o Origin[T]) origin() Origin[T] { return o } //nolint:unused // Reread calls it.

// Reread returns what a file would be if some paths had other texts.
func Reread[T interface{ origin() Origin[T] }](file T, substitutes map[string]string) (T, error) {
	return file.origin().read(substitutes)
}
