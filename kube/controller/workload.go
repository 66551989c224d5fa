package controller

import (
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// workload is what a pod's owner would edit to change it.
type workload struct{ kind, name string }

// workloadOf goes by the names that Deployments and CronJobs give to what they make, since the
// controller may read neither.
func workloadOf(pod metav1.Object) workload {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return workload{"Pod", pod.GetName()}
	}
	if i := strings.LastIndexByte(owner.Name, '-'); i > 0 {
		parent, suffix := owner.Name[:i], owner.Name[i+1:]
		if owner.Kind == "ReplicaSet" && suffix == pod.GetLabels()[appsv1.DefaultDeploymentUniqueLabelKey] {
			return workload{"Deployment", parent}
		}
		// The suffix is the minute for which the Job was scheduled.
		minute, err := strconv.ParseInt(suffix, 10, 32)
		if owner.Kind == "Job" && err == nil && pod.GetCreationTimestamp().Sub(time.Unix(minute*60, 0)).Abs() < 30*24*time.Hour {
			return workload{"CronJob", parent}
		}
	}
	return workload{owner.Kind, owner.Name}
}

// lingers is how long a workload counts as a Secret's user after its last pod.
func (w workload) lingers() time.Duration {
	switch w.kind {
	case "CronJob":
		return 25 * time.Hour
	case "Job":
		return time.Hour
	}
	return 0
}
