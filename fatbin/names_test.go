package fatbin

import (
	"strings"
	"testing"
)

func TestNames(t *testing.T) {
	for want, names := range map[string]string{
		"sm_35":  "Tesla K20Xm|GeForce GTX TITAN Black",
		"sm_37":  "p2.xlarge|nvidia-tesla-k80",
		"sm_50":  "Quadro M620 2GB|Quadro M2000M|GeForce GTX 960M|GTX 960 Mobile|GeForce 940MX",
		"sm_52":  "Quadro M2000|GeForce GTX TITAN X|GTX 970M|g3s.xlarge",
		"sm_53":  "Jetson Nano 2GB Developer Kit|NVIDIA Tegra TX1",
		"sm_61":  "TITAN X (Pascal)|NVIDIA TITAN Xp|GeForce MX250|gtx10606gb|GTX 1060 5 GB|P4|nvidia-tesla-p4-vws",
		"sm_70":  "Tesla V100S-PCIE-32GB|Tesla V100-DGXS-16GB|GRID V100DX-16Q|p3dn.24xlarge",
		"sm_75":  "NVIDIA T1200 Laptop GPU|GeForce MX450|T400 4GB|GeForce RTX 2070 Super with Max-Q Design|Quadro RTX 3000|GRID T4-16Q|g4dn.metal|g5g.xlarge",
		"sm_80":  "A100 40GB|NVIDIA A100-SXM4-40GB MIG 1g.5gb|A800 40GB Active|8x A100 (80GB)|GRID A100D-2-20C|ml.p4de.24xlarge|a2-highgpu-1g|nvidia-a100-80gb",
		"sm_86":  "RTX 3080 10GB|RTX 2050|RTX A400|A400 4GB|RTX A500 Laptop GPU|NVIDIA A10-24Q|A2|MSI GeForce RTX 3060 Ventus 2X 12G OC|g5.12xlarge",
		"sm_87":  "Jetson AGX Orin 64GB|Jetson Orin Nano Super Developer Kit|Orin (nvgpu)",
		"sm_89":  "RTX 4000 SFF Ada|NVIDIA RTX 500 Ada Generation Laptop GPU|RTX 2000E Ada Generation|PNY Quadro RTX 6000 48GB Ada|RTX 4090 D|NVIDIA GeForce RTX 3050 A Laptop GPU|ASUS TUF Gaming GeForce RTX™ 4070 Ti OC Edition 12GB GDDR6X Graphics Card|g6e.xlarge|gr6.4xlarge|g2-standard-4",
		"sm_90":  "GH200 144G HBM3e|NVIDIA H20-3e|NVIDIA H20 NVL16|NVIDIA H100 NVL|H100 PCIe 5.0 x16|p5.48xlarge|p5en.48xlarge|nvidia-h100-80gb|nvidia-h100-mega-80gb|NVIDIA_H200_141GB|a3-ultragpu-8g",
		"sm_100": "GB200 NVL72|HGX B200 180GB|p6-b200.48xlarge|p6e-gb200.36xlarge|a4-highgpu-8g|a4x-highgpu-4g",
		"sm_103": "B300 SXM6 AC|p6-b300.48xlarge|a4x-maxgpu-4g-metal",
		"sm_110": "Jetson AGX Thor|Jetson T5000",
		"sm_120": "NVIDIA RTX PRO 6000 Blackwell Server Edition|RTX PRO 6000 Blackwell Max-Q Workstation Edition|RTX PRO 500 Blackwell Generation Laptop GPU|RTX PRO 4000 Blackwell SFF Edition|RTX PRO 5000 72GB Blackwell|RTX 5090 D v2|nvidia-rtx-pro-6000|g4-standard-48|g7e.2xlarge",
		"sm_121": "DGX Spark|NVIDIA GB10",
		"sm_107": "Rubin|NVIDIA VR NVL72|Vera Rubin NVL72|DGX Rubin NVL8|VR200",

		// A name never swallows the item after it.
		"sm_80, sm_89":  "A100 Ada|A100 80GB 89|p4d.24xlarge L4|A100 NVIDIA L4",
		"sm_80, sm_90":  "H100 80|H100 PCIe 8|H100 SXM 8.0|H100 NVL 80",
		"sm_86, sm_90a": "A10 90a",
		"sm_90, sm_100": "H100 90 GB200",
	} {
		for name := range strings.SplitSeq(names, "|") {
			list, err := Parser{}.Parse(name)
			if err != nil || list.String() != want {
				t.Errorf("Parse(%q) = %v, %v; want %s", name, list, err, want)
			}
		}
	}
}

func TestNamesOfOtherTools(t *testing.T) {
	for _, c := range []struct{ names, want string }{
		// PyTorch
		{"Kepler+Tesla", "sm_37"},
		{"Maxwell+Tegra;Volta+Tegra", "sm_53, sm_72"},
		{"Ampere Ampere+Tegra+PTX", "sm_80, sm_86, sm_87+PTX"},
		{"Blackwell+Tegra\tRubin+PTX", "sm_107+PTX, sm_110"},
		{"8.6(8.0)", "sm_86"},
		{"8.6(8.0)+PTX", "compute_80, sm_86+PTX"},
		{"10.7a+PTX;;10.0f;", "sm_100f, sm_107a+PTX"},
		{"Auto", "sm_89"},

		// NVIDIA's driver
		{"Matrox D-Series D2450|NVIDIA DGX Display|NVIDIA T400E", "sm_75"},
		{"NVIDIA A100-PG509-200|NVIDIA PG506-232|NVIDIA A800 80GB PCIe LC", "sm_80"},
		{"NVIDIA DRIVE P2021", "sm_100"},
		{"NVIDIA GB300-252", "sm_103"},
		{"NVIDIA RTX PRO 5500 Blackwell Workstation Edition", "sm_120"},
		{"NVIDIA RTX Spark N1X (6144-core Blackwell RTX GPU)|RTX Spark", "sm_121"},

		// AWS and Azure
		{"Standard_NC6|Standard_NC24r_Promo", "sm_37"},
		{"Standard_NV6|Standard_NV48s_v3", "sm_52"},
		{"Standard_NC24rs_v2", "sm_60"},
		{"Standard_ND24rs", "sm_61"},
		{"Standard_NC6s_v3|NC6s v3|NCv3|Standard_ND40rs_v2", "sm_70"},
		{"Standard_NC4as_T4_v3|NCasT4_v3", "sm_75"},
		{"Standard_NC24ads_A100_v4|Standard_ND96asr_v4|ND96amsr A100 v4", "sm_80"},
		{"Standard_NV36adms_A10_v5|Standard_NC8ads_A10_v4", "sm_86"},
		{"Standard_NCC40ads_H100_v5|Standard_ND96isr_H200_v5|ND-H100-v5", "sm_90"},
		{"Standard_ND128isr_NDR_GB200_v6|u-p6e-gb200x72", "sm_100"},
		{"Standard_ND128isr_GB300_v6", "sm_103"},
		{"Standard_NC144lds_xl_RTXPRO6000BSE_v6|g7|ml.g7.12xlarge", "sm_120"},
		{"Standard_NC6 Standard_NC6s_v3 T4", "sm_37, sm_70, sm_75"},
	} {
		parser := Parser{Native: func() ([]Arch, error) { return plain(89), nil }}
		for name := range strings.SplitSeq(c.names, "|") {
			list, err := parser.Parse(name)
			if err != nil || list.String() != c.want {
				t.Errorf("Parse(%q) = %v, %v; want %s", name, list, err, c.want)
			}
		}
	}
}

func TestNamesAreNeverGuessed(t *testing.T) {
	for name, want := range map[string]string{
		"RTX 6000":                   "Quadro RTX (sm_75), an RTX Ada (sm_89)",
		"NVIDIA RTX 4000 20GB":       "may be",
		"RTX 2000":                   "may be",
		"TITAN X":                    "TITAN X Pascal (sm_61)",
		"GeForce GT 730":             "several architectures",
		"g2":                         "AWS",
		"g4ad.xlarge":                "AMD",
		"n1-standard-8":              "several GPUs",
		"p9.48xlarge":                "not an architecture",
		"Standard_NV8as_v4":          "AMD",
		"Standard_ND96isr_MI300X_v5": "AMD",
		"Standard_D2s_v3":            "not an architecture",
		"Rubin Ultra":                "newer than",
		"Hopper+Tegra":               "not an architecture",
		"Common":                     "each version of PyTorch",
		"80GB":                       "not an architecture",
	} {
		list, err := Parser{}.Parse(name)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, %v; want an error with %q", name, list, err, want)
		}
	}
}
