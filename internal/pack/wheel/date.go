package wheel

import (
	"fmt"
	"os"
	"strconv"
	"time"
)

// SourceDate returns the time that SOURCE_DATE_EPOCH gives, or zero if it is not set.
func SourceDate() (time.Time, error) {
	epoch := os.Getenv("SOURCE_DATE_EPOCH")
	if epoch == "" {
		return time.Time{}, nil
	}
	seconds, err := strconv.ParseInt(epoch, 10, 48)
	if err != nil {
		return time.Time{}, fmt.Errorf("SOURCE_DATE_EPOCH is %q; set it to a number of seconds since 1970, or unset it", epoch)
	}
	return time.Unix(seconds, 0), nil
}
