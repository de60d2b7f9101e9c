package phrase

import "strings"

var products = map[string]string{
	"sm_35":  "K40",
	"sm_37":  "K80",
	"sm_50":  "M10",
	"sm_52":  "M60, GTX 980",
	"sm_53":  "Jetson Nano",
	"sm_60":  "P100",
	"sm_61":  "P40, GTX 1080",
	"sm_62":  "Jetson TX2",
	"sm_70":  "V100",
	"sm_72":  "Jetson Xavier",
	"sm_75":  "T4, RTX 2080",
	"sm_80":  "A100",
	"sm_86":  "A10, RTX 3090",
	"sm_87":  "Jetson Orin",
	"sm_89":  "L4, RTX 4090",
	"sm_90":  "H100, H200",
	"sm_100": "B200",
	"sm_103": "B300",
	"sm_110": "Jetson Thor",
	"sm_120": "RTX 5090",
	"sm_121": "DGX Spark",
}

// Products names one or two well-known GPUs of an architecture such as sm_90a, if it has any.
func Products(arch string) string { return products[strings.TrimRight(arch, "af")] }
